#include "importer/fake_quantization.h"

#include <algorithm>
#include <array>
#include <map>
#include <memory>
#include <string_view>
#include <utility>

#include "absl/strings/strip.h"
#include "importer/node.h"

namespace tilewright::importer {
namespace {

constexpr auto kViews = std::to_array<std::string_view>(
    {"Expand", "Flatten", "Gather", "Identity", "Reshape", "Slice", "Squeeze",
     "Transpose", "Unsqueeze"});

}  // namespace

void PassGradientsThroughQuantizers(SourceGraph& graph) {
  // For each quantised tensor: the unrounded one, and the unclipped one.
  std::map<std::string, Names> shadows;
  std::vector<SourceNode> nodes;
  for (SourceNode& node : graph.nodes) {
    for (auto& [name, attribute] : node.attributes) {
      auto* body = std::get_if<std::shared_ptr<const SourceGraph>>(&attribute);
      if (body == nullptr) continue;
      auto copy = std::make_shared<SourceGraph>(**body);
      PassGradientsThroughQuantizers(*copy);
      *body = std::move(copy);
    }
    const std::string_view op =
        absl::StripPrefix(node.op->name, "com.microsoft.");
    const auto source =
        node.inputs.empty() ? shadows.end() : shadows.find(node.inputs[0]);
    if ((op == "QuantizeLinear" && node.outputs.size() == 1) ||
        (op == "DynamicQuantizeLinear" && node.outputs.size() == 3)) {
      node.outputs.push_back(node.outputs[0] + " unrounded");
      shadows[node.outputs[0]] = {node.outputs.back(), node.outputs[0]};
    } else if (source == shadows.end()) {
      // It has nothing to do with a quantiser.
    } else if (op == "DequantizeLinear") {
      node.captures = source->second;
    } else if (op == "Clip" || op == "Cast") {
      shadows[node.outputs[0]] = source->second;
    } else if (std::ranges::count(kViews, op) > 0) {
      const Names& own = shadows[node.outputs[0]] = {
          node.outputs[0] + " unrounded", node.outputs[0] + " unclipped"};
      for (size_t i = 0; i < own.size(); ++i) {
        nodes.push_back(node);
        nodes.back().inputs[0] = source->second[i];
        nodes.back().outputs = {own[i]};
      }
    }
    nodes.push_back(std::move(node));
  }
  graph.nodes = std::move(nodes);
}

}  // namespace tilewright::importer
