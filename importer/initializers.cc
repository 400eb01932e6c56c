#include "importer/initializers.h"

#include <algorithm>
#include <array>
#include <map>
#include <ranges>
#include <set>
#include <string_view>
#include <utility>

#include "importer/batch_norm.h"
#include "importer/node.h"

namespace tilewright::importer {
namespace {

// How a tensor is read. One that is read in several ways takes the last.
enum class Use : uint8_t { kNone, kSetting, kData, kStatistic };
using Uses = std::map<std::string, Use>;

// From this input on, an op's inputs are settings: sizes, scales, limits and
// tables. Those that are integers are here since a float may be cast to them.
constexpr auto kFirstSettings =
    std::to_array<std::pair<std::string_view, int>>({
        {"Clip", 1},
        {"ConstantOfShape", 0},
        {"DequantizeLinear", 1},
        {"Dropout", 1},
        {"Expand", 1},
        {"NegativeLogLikelihoodLoss", 2},
        {"NonMaxSuppression", 2},
        {"OneHot", 0},
        {"Pad", 1},
        {"QLinearConv", 1},
        {"QLinearMatMul", 1},
        {"QuantizeLinear", 1},
        {"Range", 0},
        {"Reshape", 1},
        {"Resize", 1},
        {"RotaryEmbedding", 1},
        {"STFT", 1},
        {"Slice", 1},
        {"SoftmaxCrossEntropyLoss", 2},
        {"Split", 1},
        {"Tile", 1},
        {"TopK", 1},
        {"Upsample", 1},
    });

Use UseOfInput(const SourceNode& node, int index) {
  if (IsStatistic(node, index)) return Use::kStatistic;
  if (node.op->kind == OpKind::kReadsOnlyShapes) return Use::kSetting;
  for (const auto& [name, first] : kFirstSettings) {
    if (name == node.op->name && index >= first) return Use::kSetting;
  }
  return Use::kData;
}

// Whether all that the node computes goes into settings or statistics.
bool OnlySets(const SourceNode& node, Uses& uses) {
  Use most = Use::kNone;
  for (const std::string& name : node.outputs) {
    if (name.empty()) continue;
    if (uses[name] == Use::kData) return false;
    most = std::max(most, uses[name]);
  }
  return most != Use::kNone;
}

Uses FindUses(const SourceGraph& graph) {
  Uses uses;
  auto note = [&](const std::string& name, Use use) {
    uses[name] = std::max(uses[name], use);
  };
  for (const std::string& name : graph.outputs) note(name, Use::kData);
  for (const SourceNode& node : std::views::reverse(graph.nodes)) {
    const Use most = OnlySets(node, uses) ? Use::kSetting : Use::kStatistic;
    for (int i = 0; i < std::ssize(node.inputs); ++i) {
      note(node.inputs[i], std::min(most, UseOfInput(node, i)));
    }
    for (const SourceGraph* body : node.Subgraphs()) {
      Uses inner = FindUses(*body);
      for (const std::string& name : body->captures) {
        note(name, std::min(most, inner[name]));
      }
    }
  }
  return uses;
}

Initializer::Role RoleOf(const Tensor& value, Use use) {
  using Role = Initializer::Role;
  if (!IsFloat(value.dtype()) || value.shape().empty()) return Role::kOther;
  if (use == Use::kStatistic) return Role::kStatistic;
  return use == Use::kData ? Role::kWeight : Role::kOther;
}

}  // namespace

Names SeparateShared(SourceGraph& graph, bool from_pytorch) {
  Uses uses = FindUses(graph);
  Names separated;
  std::vector<SourceNode> kept;
  for (SourceNode& node : graph.nodes) {
    if (node.origin.op_type == "Identity" && node.op->name == "Identity" &&
        graph.initializers.contains(node.inputs[0]) &&
        std::ranges::count(graph.outputs, node.outputs[0]) == 0 &&
        (from_pytorch || uses[node.outputs[0]] == Use::kStatistic)) {
      graph.initializers[node.outputs[0]] = graph.initializers[node.inputs[0]];
      separated.push_back(node.outputs[0]);
    } else {
      kept.push_back(std::move(node));
    }
  }
  graph.nodes = std::move(kept);
  return separated;
}

std::vector<Initializer> ListInitializers(const SourceGraph& graph) {
  Uses uses = FindUses(graph);
  std::vector<Initializer> list;
  std::set<std::string> listed;
  auto add = [&](const std::string& name) {
    const auto at = graph.initializers.find(name);
    if (at != graph.initializers.end() && listed.insert(name).second) {
      list.push_back({name, at->second, RoleOf(at->second, uses[name])});
    }
  };
  for (const SourceNode& node : graph.nodes) {
    for (const std::string& name : node.Reads()) add(name);
  }
  for (const auto& [name, value] : graph.initializers) add(name);
  return list;
}

}  // namespace tilewright::importer
