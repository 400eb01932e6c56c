#include "importer/ops/trip_count.h"

#include <algorithm>
#include <memory>
#include <utility>
#include <vector>

#include "ir/inline.h"

namespace tilewright::importer {
namespace {

// The ops that the condition depends on, in this trip or an earlier one.
IdVector<OpId, bool> FindDeciding(const Graph& step, size_t carried) {
  IdVector<OpId, bool> deciding(step.ops().size());
  for (std::vector pending = {step.outputs()[0].value}; !pending.empty();) {
    const Op& op = step.producer(pending.back());
    pending.pop_back();
    if (deciding[op.id]) continue;
    deciding[op.id] = true;
    pending.insert(pending.end(), op.operands.begin(), op.operands.end());
    if (!op.Is<op::Input>()) continue;
    const size_t position =
        std::ranges::lower_bound(step.inputs(), op.results[0]) -
        step.inputs().begin();
    if (position >= 1 && position <= carried)
      pending.push_back(step.outputs()[position].value);
  }
  return deciding;
}

}  // namespace

int64_t CountTrips(const Node& node, const Graph& step, Value go,
                   std::optional<int64_t> most, const Values& operands,
                   size_t carried) {
  const IdVector<OpId, bool> deciding = FindDeciding(step, carried);
  auto decides = [&](size_t operand) {
    return deciding[step.producer(step.inputs()[1 + operand]).id];
  };
  Builder body;
  body.set_origin(node.builder().origin());
  Values args = {body.Input("iteration", {DType::kI64, {}})};
  body.Input("count", {DType::kI64, {}});
  Values starts = {go, Full(node.builder(), {DType::kI64})};
  for (size_t i = 0; i < operands.size(); ++i) {
    args.emplace_back();
    if (!decides(i)) continue;
    args.back() = body.Input(absl::StrCat("operand", i), operands[i].type());
    starts.push_back(operands[i]);
  }
  const Values next =
      Inline(body, step, args, [&](const Op& op, const Values& in) {
        return deciding[op.id] ? body.AddMulti(op.attrs, in) : Values();
      });
  body.AddOutput("", next[0]);
  body.AddOutput("", args[0] + 1);
  for (size_t i = 0; i < carried; ++i) {
    if (decides(i)) body.AddOutput("", next[1 + i]);
  }
  const Values results = node.builder().AddMulti(
      op::Loop{most, std::make_shared<const Graph>(body.Finish().value())},
      starts);
  return node.ok() ? node.Known(results[0]).Get(0).ToInt() : 0;
}

}  // namespace tilewright::importer
