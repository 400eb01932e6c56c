#include "transforms/slicing/limits.h"

#include <algorithm>

#include "ir/footprint.h"

namespace tilewright::slicing {

ValueId WithoutReshapes(const Graph& graph, ValueId value) {
  while (graph.producer(value).Is<op::Reshape>())
    value = graph.producer(value).operands[0];
  return value;
}

bool WritesOffTiles(const Op& op) {
  return op.Is<op::Store>() || op.Is<op::StoreRows>() || op.Is<op::Send>();
}

int64_t BytesToRead(const Graph& graph, ValueId value) {
  const Op& producer = graph.producer(value);
  return graph.type(producer.Is<op::Broadcast>() ? producer.operands[0] : value)
      .packed_bytes();
}

bool LeavesOffTiles(const Graph& graph, const Op& op, size_t operand) {
  return operand == 0 && (WritesOffTiles(op) || op.Is<op::Load>() ||
                          op.Is<op::Receive>() || CanStreamRows(graph, op));
}

bool IsPipelined(const Graph& graph, const Op& op, size_t operand,
                 const Limits& limits) {
  if (!limits.pipelines_products || !IsProduct(op) || operand > 1) return false;
  const Op* root = &graph.producer(op.operands[operand]);
  while (root->Is<op::Reshape>() || root->Is<op::Permute>())
    root = &graph.producer(root->operands[0]);
  return root->Is<op::Remote>() &&
         BytesToRead(graph, op.operands[operand]) / kPipelinedPieces <
             limits.room / 4;
}

Demand DemandOf(const Graph& graph, const Op& op) {
  return DemandOf(graph, op, Limits());
}

Demand DemandOf(const Graph& graph, const Op& op, const Limits& limits) {
  Demand demand;
  if (!Footprint::Works(op) || NamesRemote(op) || op.Is<op::Loop>() ||
      op.Is<op::If>())
    return demand;
  auto add = [&](ValueId value) {
    demand.all += BytesToRead(graph, value);
    demand.largest = std::max(demand.largest, BytesToRead(graph, value));
  };
  for (size_t i = 0; i < op.operands.size(); ++i) {
    if (!LeavesOffTiles(graph, op, i) && !IsPipelined(graph, op, i, limits) &&
        !absl::c_linear_search(absl::MakeSpan(op.operands).first(i),
                               op.operands[i]))
      add(op.operands[i]);
  }
  if (!WritesOffTiles(op)) std::ranges::for_each(op.results, add);
  return demand;
}

}  // namespace tilewright::slicing
