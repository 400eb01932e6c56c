#include "transforms/stages/parts_of_step.h"

#include <algorithm>

namespace tilewright {

bool SpansStages(const Op& op) {
  return op.Is<op::Loop>() && (op.origin.role == OpRole::kBatchLoop ||
                               op.origin.role == OpRole::kMicroBatchLoop);
}

IdVector<OpId, StepPart> PartsOfStep(const Graph& graph) {
  // A longer chain is work in its own right.
  constexpr int kMaxFloatingOps = 24;
  IdVector<OpId, StepPart> parts(graph.ops().size());
  // The latest part that an op, or one before it, belongs to.
  IdVector<OpId, StepPart> reach(graph.ops().size());
  IdVector<OpId, int> depths(graph.ops().size());
  for (const Op& op : graph.ops()) {
    StepPart& after = reach[op.id];
    for (const ValueId operand : op.operands) {
      const OpId producer = graph.producer(operand).id;
      after = std::max(after, reach[producer]);
      if (parts[producer] == StepPart::kFloating)
        depths[op.id] = std::max(depths[op.id], depths[producer] + 1);
    }
    const bool is_cheap =
        op.operands.empty() || op.Is<op::Map>() || op.Is<op::Receive>();
    if (IsView(op.attrs) || (is_cheap && after == StepPart::kFloating &&
                             depths[op.id] < kMaxFloatingOps)) {
      continue;
    }
    parts[op.id] = op.origin.role == OpRole::kGradient ? StepPart::kGradient
                   : after >= StepPart::kGradient || SpansStages(op)
                       ? StepPart::kUpdate
                       : StepPart::kForward;
    after = std::max(after, parts[op.id]);
  }
  return parts;
}

}  // namespace tilewright
