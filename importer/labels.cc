#include "importer/labels.h"

#include <algorithm>
#include <array>
#include <optional>
#include <string_view>

#include "importer/node.h"
#include "onnx/onnx_pb.h"
#include "support/text.h"

namespace tilewright::importer {
namespace {

// These only choose among or rearrange the elements of their first input.
constexpr auto kMovers = std::to_array<std::string_view>(
    {"ai.onnx.ml.ArrayFeatureExtractor", "Flatten", "Gather", "Identity",
     "Reshape", "Slice", "Squeeze", "Transpose", "Unsqueeze"});

template <typename T>
const T* Find(const SourceNode& node, std::string_view name) {
  for (const Attributes* set : {&node.attributes, node.defaults.get()}) {
    if (const auto at = set->find(name); at != set->end())
      return std::get_if<T>(&at->second);
  }
  return nullptr;
}

// The labels in which a node's first output gives positions. A look-up has its
// default last.
std::optional<Names> LabelsMadeBy(const SourceNode& node) {
  const std::string_view op = node.op->name;
  if (op == "ai.onnx.ml.LinearClassifier") {
    const auto* classes = Find<Names>(node, "classlabels_strings");
    if (classes == nullptr || classes->empty()) return std::nullopt;
    return *classes;
  }
  if (op != "ai.onnx.ml.LabelEncoder" && op != "ai.onnx.ml.CategoryMapper")
    return std::nullopt;
  for (const char* name :
       {"values_strings", "classes_strings", "cats_strings"}) {
    const auto* values = Find<Names>(node, name);
    if (values == nullptr) continue;
    Names labels = *values;
    const auto* absent = Find<std::string>(node, "default_string");
    labels.push_back(absent != nullptr ? *absent : "_Unused");
    return labels;
  }
  return std::nullopt;
}

bool CastsToText(const SourceNode& node) {
  const auto* to = Find<int64_t>(node, "to");
  return node.op->name == "Cast" && to != nullptr &&
         *to == onnx::TensorProto::STRING;
}

absl::Status Follow(SourceNode& node, SourceGraph& graph) {
  const std::string_view op = node.op->name;
  const bool moves = std::ranges::count(kMovers, op) > 0 || CastsToText(node);
  const Names reads = node.Reads();
  for (size_t i = 0; i < reads.size(); ++i) {
    if (const auto at = graph.keys.find(reads[i]); at != graph.keys.end()) {
      if (op != "Identity")
        return Unsupported("a ZipMap's maps are supported only as an output");
      graph.keys[node.outputs[0]] = at->second;
    }
    if (const auto at = graph.labels.find(reads[i]); at != graph.labels.end()) {
      if (i > 0 || !moves) {
        return Unsupported("its input ", Quoted(reads[i]), " is text, which ",
                           "is supported only as labels for an output");
      }
      graph.labels[node.outputs[0]] = at->second;
    }
  }
  if (CastsToText(node)) {
    if (!graph.labels.contains(node.outputs[0]))
      return Unsupported("a cast of numbers to strings is not supported");
    node.attributes["to"] = int64_t{onnx::TensorProto::INT64};
  }
  if (std::optional<Names> labels = LabelsMadeBy(node))
    graph.labels[node.outputs[0]] = *std::move(labels);
  if (op == "ai.onnx.ml.ZipMap") {
    const auto* texts = Find<Names>(node, "classlabels_strings");
    const auto* numbers = Find<Dims>(node, "classlabels_int64s");
    if (texts != nullptr && !texts->empty()) {
      graph.keys[node.outputs[0]] = *texts;
    } else if (numbers != nullptr) {
      graph.keys[node.outputs[0]] =
          std::vector<int64_t>(numbers->begin(), numbers->end());
    }
  }
  return absl::OkStatus();
}

// Only the outermost graph is followed, so a subgraph must have no labels.
absl::Status RefuseInSubgraphs(const SourceNode& outer) {
  for (const SourceGraph* body : outer.Subgraphs()) {
    bool found = !body->labels.empty();
    for (const SourceNode& node : body->nodes) {
      ABSL_RETURN_IF_ERROR(RefuseInSubgraphs(node));
      found |= CastsToText(node) || LabelsMadeBy(node).has_value() ||
               node.op->name == "ai.onnx.ml.ZipMap";
    }
    if (found)
      return Unsupported("text and maps are not supported in a subgraph");
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status FollowLabels(SourceGraph& graph) {
  for (SourceNode& node : graph.nodes) {
    absl::Status status = RefuseInSubgraphs(node);
    if (status.ok()) status = Follow(node, graph);
    ABSL_RETURN_IF_ERROR(InContext(status, node.origin.ToString()));
  }
  return absl::OkStatus();
}

}  // namespace tilewright::importer
