#include "lowering/memory/budget.h"

#include <algorithm>
#include <bit>

#include "backend/target.h"

namespace tilewright {
namespace {

// Notes the bytes that are live at each op, with `outside` live around the
// graph. Gives the bytes of its constants.
int64_t Measure(const Graph& graph, int64_t outside,
                absl::flat_hash_map<const Op*, int64_t>& live_at) {
  int64_t constants = 0;
  // Walking backwards, a value is live from its last use to its producer. A
  // view has no bytes, but keeps its operands live.
  IdVector<ValueId, bool> live(graph.value_count());
  int64_t live_bytes = outside;
  auto bytes_of = [&](ValueId value) {
    const Op& producer = graph.producer(value);
    // Inputs are small, or counted elsewhere, and so is what a loop carries.
    const bool is_free = IsView(producer.attrs) ||
                         producer.Is<op::Constant>() ||
                         producer.Is<op::Input>() || producer.Is<op::Loop>() ||
                         producer.Is<op::Send>();
    return is_free ? 0 : graph.type(value).bytes();
  };
  auto use = [&](ValueId value) {
    for (std::vector<ValueId> pending = {value}; !pending.empty();) {
      const ValueId next = pending.back();
      pending.pop_back();
      if (live[next]) continue;
      live[next] = true;
      live_bytes += bytes_of(next);
      if (const Op& op = graph.producer(next); IsView(op.attrs)) {
        pending.insert(pending.end(), op.operands.begin(), op.operands.end());
      }
    }
  };
  for (int64_t at = graph.ops().size() - 1; at >= 0; --at) {
    const Op& op = graph.op(OpId(at));
    if (op.Is<op::Constant>()) constants += graph.type(op.results[0]).bytes();
    for (const ValueId value : op.results) use(value);
    for (const ValueId value : op.operands) use(value);
    live_at[&op] = std::max(live_at[&op], live_bytes);
    for (const GraphRef& body : BodiesOf(op.attrs))
      constants += Measure(*body, live_bytes, live_at);
    for (const ValueId value : op.results) live_bytes -= bytes_of(value);
  }
  return constants;
}

int64_t CountSteps(const Graph& graph) {
  int64_t steps = 0;
  for (const Op& op : graph.ops()) {
    if (!IsView(op.attrs) && !op.operands.empty())
      steps += op.Is<op::Map>() ? 1 : 2;
    for (const GraphRef& body : BodiesOf(op.attrs)) steps += CountSteps(*body);
  }
  return steps;
}

}  // namespace

Budgets::Budgets(const Graph& graph, const Target& target, int64_t state,
                 int64_t reserve)
    : target_(target), reserve_(reserve) {
  resident_ = Measure(graph, 0, live_);
  for (int64_t i = 0; i < state; ++i)
    resident_ += graph.type(graph.inputs()[i]).bytes();
}

int64_t Budgets::Of(const Op& op) const {
  const int64_t left = target_.tile_bytes() - reserve_ -
                       (resident_ + live_.at(&op)) / target_.tiles();
  // Where even the tensors can't fit, ordinary plans give a more useful report.
  const int64_t least = target_.tile_bytes() / 32;
  const int64_t budget = left + reserve_ > target_.resident_code_bytes()
                             ? std::max(left, least)
                             : 8 * least;
  // Equal layers share one search if their budgets round alike.
  const int shift = std::max(0, std::bit_width<uint64_t>(budget) - 3);
  return budget >> shift << shift;
}

int64_t GuessReserve(const Graph& graph, const Target& target) {
  // Most steps repeat the exchanges of others, and share their code.
  constexpr int64_t kCopiesPerStep = 4;
  return target.resident_code_bytes() + target.tile_bytes() / 10 +
         CountSteps(graph) * (target.vertex_code_bytes() +
                              kCopiesPerStep * target.copy_code_bytes());
}

}  // namespace tilewright
