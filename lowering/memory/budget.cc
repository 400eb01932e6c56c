#include "lowering/memory/budget.h"

#include <algorithm>

#include "backend/target.h"

namespace tilewright {
namespace {

struct Bytes {
  int64_t constants = 0;
  int64_t peak_activations = 0;
};

Bytes Measure(const Graph& graph) {
  Bytes total;
  // Walking backwards, a value is live from its last use to its producer. A
  // view has no bytes, but keeps its operands live.
  IdVector<ValueId, bool> live(graph.value_count());
  int64_t live_bytes = 0;
  auto bytes_of = [&](ValueId value) {
    const Op& producer = graph.producer(value);
    // Inputs are small, or counted elsewhere, and so is what a loop carries.
    const bool is_free = IsView(producer.attrs) ||
                         producer.Is<op::Constant>() ||
                         producer.Is<op::Input>() || producer.Is<op::Loop>() ||
                         producer.Is<op::Send>() || graph.is_output(value);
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
    if (op.Is<op::Constant>())
      total.constants += graph.type(op.results[0]).bytes();
    for (const ValueId value : op.results) use(value);
    for (const ValueId value : op.operands) use(value);
    int64_t inside = 0;
    for (const GraphRef& body : BodiesOf(op.attrs)) {
      const Bytes bytes = Measure(*body);
      total.constants += bytes.constants;
      inside = std::max(inside, bytes.peak_activations);
    }
    total.peak_activations =
        std::max({total.peak_activations, live_bytes, inside});
    for (const ValueId value : op.results) live_bytes -= bytes_of(value);
  }
  return total;
}

}  // namespace

int64_t TemporaryBudget(const Graph& graph, const Target& target,
                        int64_t state) {
  Bytes bytes = Measure(graph);
  for (int64_t i = 0; i < state; ++i)
    bytes.constants += graph.type(graph.inputs()[i]).bytes();
  const int64_t left =
      target.tile_bytes() - target.resident_code_bytes() -
      (bytes.constants + bytes.peak_activations) / target.tiles();
  // A model that can't fit still gets ordinary plans, for a useful report.
  return left > 0 ? left * 2 / 3 : target.tile_bytes() / 4;
}

}  // namespace tilewright
