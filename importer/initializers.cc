#include "importer/initializers.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <optional>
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
        {"com.microsoft.DequantizeLinear", 1},
        {"com.microsoft.GatherBlockQuantized", 1},
        {"com.microsoft.QuantizeLinear", 1},
        {"com.microsoft.RotaryEmbedding", 1},
    });

Use UseOfInput(const SourceNode& node, int index) {
  if (IsStatistic(node, index)) return Use::kStatistic;
  if (node.op->kind == OpKind::kReadsOnlyShapes) return Use::kSetting;
  // Scales and rotary tables, in ops that have data after them.
  const std::string_view op = node.op->name;
  if ((op == "com.microsoft.MatMulNBits" && index >= 1 && index <= 4) ||
      (op == "com.microsoft.GroupQueryAttention" && (index == 7 || index == 8)))
    return Use::kSetting;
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

Initializer::Role RoleOf(const Parameter& value, Use use) {
  using Role = Initializer::Role;
  if (!IsFloat(value.dtype()) || value.shape().empty()) return Role::kOther;
  if (use == Use::kStatistic) return Role::kStatistic;
  return use == Use::kData ? Role::kWeight : Role::kOther;
}

// PyTorch's new exporter stores literals as initializers, under names of its
// own making. Its old one keeps them in Constant nodes.
bool IsNamedByExporter(std::string_view name) {
  return name.starts_with("val_") || name.starts_with("scalar_tensor") ||
         name.starts_with("lifted_tensor") || name.starts_with("onnx::") ||
         name.starts_with("/");
}

bool MayBeWeight(const Initializer& one, bool is_constant, bool from_pytorch) {
  const bool is_scalar = one.value.shape().empty();
  if (is_constant) return !is_scalar && !from_pytorch;
  return is_scalar && !IsNamedByExporter(one.name) &&
         std::isfinite(one.value.Peek().value().Get(0).ToDouble());
}

std::optional<Parameter> FloatsOfConstant(const SourceNode& node) {
  if (node.op->name != "Constant" || node.attributes.size() != 1)
    return std::nullopt;
  const Attribute& value = node.attributes.begin()->second;
  if (const auto* one = std::get_if<double>(&value))
    return Tensor::FromDoubles({DType::kF32, {}}, {*one});
  if (const auto* list = std::get_if<std::vector<double>>(&value))
    return Tensor::FromDoubles({DType::kF32, {std::ssize(*list)}}, *list);
  const auto* tensor = std::get_if<Parameter>(&value);
  if (tensor == nullptr || !IsFloat(tensor->dtype())) return std::nullopt;
  return *tensor;
}

}  // namespace

std::set<std::string> LiftConstants(SourceGraph& graph) {
  std::set<std::string> lifted;
  std::erase_if(graph.nodes, [&](const SourceNode& node) {
    const std::optional<Parameter> value = FloatsOfConstant(node);
    // One in a function stands for a node in each call, so it can't be saved.
    if (!value || node.origin.op_type != "Constant") return false;
    graph.initializers[node.outputs[0]] = *value;
    lifted.insert(node.outputs[0]);
    return true;
  });
  return lifted;
}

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

std::vector<Initializer> ListInitializers(
    const SourceGraph& graph, const std::set<std::string>& constants,
    bool from_pytorch) {
  Uses uses = FindUses(graph);
  std::vector<Initializer> list;
  std::set<std::string> listed;
  auto add = [&](const std::string& name) {
    const auto at = graph.initializers.find(name);
    if (at == graph.initializers.end() || !listed.insert(name).second) return;
    Initializer& one = list.emplace_back(name, at->second);
    const bool is_constant = constants.contains(name);
    if (!is_constant) one.role = RoleOf(one.value, uses[name]);
    one.may_be_weight = IsFloat(one.value.dtype()) &&
                        uses[name] == Use::kData &&
                        MayBeWeight(one, is_constant, from_pytorch);
  };
  for (const SourceNode& node : graph.nodes) {
    for (const std::string& name : node.Reads()) add(name);
  }
  for (const auto& [name, value] : graph.initializers) add(name);
  return list;
}

}  // namespace tilewright::importer
