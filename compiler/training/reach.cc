#include "compiler/training/reach.h"

#include "support/text.h"

namespace tilewright {

absl::StatusOr<std::vector<bool>> FindReached(
    const Graph& graph, ValueId prediction, absl::Span<const ValueId> weights) {
  struct Path {
    bool exists = false;
    OpId barrier;  // The op that makes integers, unless some path has none.
  };
  IdVector<ValueId, Path> paths(graph.value_count());
  paths[prediction].exists = true;
  auto offer = [](Path& best, const Path& path) {
    if (path.exists && (!best.exists || !path.barrier.valid())) best = path;
  };
  for (int64_t at = graph.ops().size() - 1; at >= 0; --at) {
    const Op& op = graph.op(OpId(at));
    Path through;
    for (const ValueId result : op.results) {
      offer(through, IsFloat(graph.type(result).dtype)
                         ? paths[result]
                         : Path{paths[result].exists, op.id});
    }
    // All of a straight-through estimator's gradient goes to its carrier.
    const bool bypasses =
        op.origin.role == OpRole::kStraightThrough && op.Is<op::Map>();
    for (const ValueId operand :
         absl::MakeSpan(op.operands).last(bypasses ? 1 : op.operands.size()))
      offer(paths[operand], through);
  }
  std::vector<bool> reached;
  for (const ValueId weight : weights) {
    if (paths[weight].barrier.valid()) {
      return Invalid(
          graph.op(paths[weight].barrier).origin.ToString(),
          ": it has no gradient, and is on every way from the weight ",
          Quoted(graph.input_name(weight)),
          " to the loss. Freeze that weight to train the rest");
    }
    reached.push_back(paths[weight].exists);
  }
  return reached;
}

}  // namespace tilewright
