#include "runtime/compare/probes.h"

#include <algorithm>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "transforms/fuse_elementwise.h"

namespace tilewright {
namespace {

bool Computes(const Op& op) {
  return !op.operands.empty() && !IsView(op.attrs);
}

absl::flat_hash_map<Origin, ValueId> FindTensors(const Graph& graph) {
  absl::flat_hash_map<Origin, ValueId> tensors;
  for (const Op& op : graph.ops()) {
    if (!Computes(op)) continue;
    auto size = [&](ValueId id) {
      return graph.type(id).dtype == DType::kF32 ? graph.type(id).elements()
                                                 : 0;
    };
    const auto* largest = std::ranges::max_element(op.results, {}, size);
    if (largest != op.results.end() && size(*largest) > 0)
      tensors[op.origin] = *largest;
  }
  return tensors;
}

}  // namespace

ProbedGraph AddProbes(const Graph& unfused, Graph fused) {
  const absl::flat_hash_map<Origin, ValueId> tensors = FindTensors(fused);
  const IdVector<OpId, Origin> after = OriginsAfterFusion(unfused);
  ProbedGraph probed{std::move(fused)};
  absl::flat_hash_map<Origin, std::vector<std::string>> absorbed;
  absl::flat_hash_set<Origin> seen;
  for (const Op& op : unfused.ops()) {
    if (!Computes(op) || !seen.insert(op.origin).second) continue;
    if (const auto tensor = tensors.find(op.origin); tensor != tensors.end()) {
      probed.layers.push_back({op.origin});
      probed.graph.AppendOutput({op.origin.node, tensor->second});
    } else {
      absorbed[after[op.id]].push_back(op.origin.node);
    }
  }
  for (ProbedLayer& layer : probed.layers) layer.fused = absorbed[layer.origin];
  return probed;
}

}  // namespace tilewright
