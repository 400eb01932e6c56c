#include "importer/batch_norm.h"

#include <algorithm>

#include "importer/node.h"
#include "support/text.h"

namespace tilewright::importer {
namespace {

using NameSet = std::set<std::string>;

constexpr int kMean = 3;
constexpr int kVariance = 4;
// The result, the new mean and the new variance.
constexpr int kOutputs = 3;

bool Updates(const SourceNode& node, int input, const NameSet& variables,
             std::optional<bool> mode) {
  return IsStatistic(node, input) && UsesBatchStatistics(node, mode) &&
         variables.contains(node.inputs[input]);
}

absl::Status RefuseInSubgraphs(const SourceNode& outer,
                               const NameSet& variables,
                               std::optional<bool> mode) {
  for (const SourceGraph* body : outer.Subgraphs()) {
    for (const SourceNode& node : body->nodes) {
      for (const int input : {kMean, kVariance}) {
        if (!Updates(node, input, variables, mode)) continue;
        return Unsupported(node.origin.ToString(), ": in a subgraph it can't ",
                           "update ", Quoted(node.inputs[input]),
                           ". Turn training mode off");
      }
      ABSL_RETURN_IF_ERROR(RefuseInSubgraphs(node, variables, mode));
    }
  }
  return absl::OkStatus();
}

// An exporter that merges equal tensors can make one a mean and also a bias.
absl::Status RefuseOtherUses(const SourceGraph& graph, const NameSet& variables,
                             std::optional<bool> mode) {
  std::map<std::string, int> positions;
  for (const SourceNode& node : graph.nodes) {
    for (const int input : {kMean, kVariance}) {
      if (Updates(node, input, variables, mode)) {
        positions[node.inputs[input]] = input;
      }
    }
  }
  for (const SourceNode& node : graph.nodes) {
    if (node.op->kind == OpKind::kReadsOnlyShapes) continue;
    for (int i = 0; i < std::ssize(node.inputs); ++i) {
      const auto at = positions.find(node.inputs[i]);
      if (at == positions.end() || (IsStatistic(node, i) && i == at->second)) {
        continue;
      }
      return Unsupported(node.origin.ToString(), ": its input ", i, ", ",
                         Quoted(at->first), ", is also a running statistic ",
                         "that training changes. Export the model without ",
                         "merging equal initializers");
    }
  }
  return absl::OkStatus();
}

}  // namespace

bool IsStatistic(const SourceNode& node, int input) {
  return (input == kMean || input == kVariance) &&
         node.op->name == "BatchNormalization";
}

void DropSavedStatistics(SourceGraph& graph) {
  NameSet read(graph.outputs.begin(), graph.outputs.end());
  for (const SourceNode& node : graph.nodes) {
    for (const std::string& name : node.Reads()) read.insert(name);
  }
  for (SourceNode& node : graph.nodes) {
    while (node.op != nullptr && IsStatistic(node, kMean) &&
           node.outputs.size() > kOutputs &&
           !read.contains(node.outputs.back())) {
      node.outputs.pop_back();
    }
  }
}

bool UsesBatchStatistics(const SourceNode& node, std::optional<bool> mode) {
  if (mode) return *mode;
  if (const auto at = node.attributes.find("training_mode");
      at != node.attributes.end()) {
    return std::get<int64_t>(at->second) != 0;
  }
  // Before the attribute, asking for the statistics meant training.
  return !node.defaults->contains("training_mode") && node.outputs.size() > 1 &&
         !node.outputs[1].empty();
}

absl::StatusOr<std::map<std::string, std::string>> TrackStatistics(
    SourceGraph& graph, const NameSet& variables, std::optional<bool> mode) {
  ABSL_RETURN_IF_ERROR(RefuseOtherUses(graph, variables, mode));
  std::map<std::string, std::string> latest;
  for (SourceNode& node : graph.nodes) {
    ABSL_RETURN_IF_ERROR(RefuseInSubgraphs(node, variables, mode));
    for (const int input : {kMean, kVariance}) {
      if (!Updates(node, input, variables, mode)) continue;
      node.outputs.resize(std::max<size_t>(node.outputs.size(), kOutputs));
      const std::string name = node.inputs[input];
      std::string& output = node.outputs[1 + input - kMean];
      if (output.empty()) {
        output = absl::StrCat(name, " after ", node.outputs[0]);
      }
      if (latest.contains(name)) node.inputs[input] = latest[name];
      latest[name] = output;
    }
  }
  return latest;
}

}  // namespace tilewright::importer
