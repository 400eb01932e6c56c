#include "transforms/memory/replay.h"

#include <algorithm>
#include <memory>
#include <utility>

namespace tilewright {

Replay::Replay(const Graph& graph, const Footprint& footprint)
    : graph_(graph), footprint_(footprint), values_(graph.value_count()) {
  for (const ValueId input : graph.inputs()) Run(graph.producer(input));
}

void Replay::Run(const Op& op, const OpAttrs& attrs, Origin origin) {
  Values operands;
  for (const ValueId operand : op.operands)
    operands.push_back(Current(operand));
  builder_.set_origin(std::move(origin));
  const Values results = builder_.AddMulti(attrs, operands);
  for (size_t i = 0; i < results.size(); ++i)
    values_[op.results[i]] = results[i];
}

void Replay::MoveToRemote(ValueId root) {
  builder_.set_origin(graph_.producer(root).origin);
  values_[root] = builder_.Add(op::Remote(), {values_[root]});
}

// A view is out of date once one of its roots has a newer value.
bool Replay::IsCurrent(ValueId value) const {
  return !builder_.ok() ||
         (values_[value].id().valid() &&
          std::ranges::all_of(footprint_.roots(value), [&](ValueId root) {
            return values_[root].id() <= values_[value].id();
          }));
}

Value Replay::Current(ValueId value) {
  for (std::vector<ValueId> pending = {value}; !pending.empty();) {
    if (IsCurrent(pending.back())) {
      pending.pop_back();
      continue;
    }
    const Op& op = graph_.producer(pending.back());
    CHECK(!Footprint::Works(op))
        << op.origin.ToString() << " is read before it runs";
    const size_t waiting = pending.size();
    for (const ValueId operand : op.operands) {
      if (!IsCurrent(operand)) pending.push_back(operand);
    }
    if (pending.size() == waiting) Run(op);
  }
  return values_[value];
}

absl::StatusOr<Graph> Replay::Finish() {
  for (const auto& [name, value] : graph_.outputs()) {
    const Value output = Current(value);
    if (builder_.ok()) builder_.AddOutput(name, output);
  }
  return builder_.Finish();
}

absl::StatusOr<OpAttrs> WithBodies(
    const Op& op,
    absl::FunctionRef<absl::StatusOr<Graph>(const Graph&)> rewrite) {
  OpAttrs attrs = op.attrs;
  for (GraphRef* body : BodiesOf(attrs)) {
    ABSL_ASSIGN_OR_RETURN(Graph graph, rewrite(**body));
    *body = std::make_shared<Graph>(std::move(graph));
  }
  return attrs;
}

}  // namespace tilewright
