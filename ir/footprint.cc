#include "ir/footprint.h"

#include <algorithm>

namespace tilewright {
namespace {

void Distinct(ValueIds& ids) {
  std::ranges::sort(ids);
  ids.erase(std::ranges::unique(ids).begin(), ids.end());
}

// Whether a result of an op with bodies is a tensor that stays on the host.
bool IsSent(const Op& op, size_t result) {
  const Graph& body = *BodiesOf(op.attrs)[0];
  const size_t output = result + (op.Is<op::Loop>() ? 1 : 0);
  return body.producer(body.outputs()[output].value).Is<op::Send>();
}

// Whether an op is a scatter into `input`, which nothing else reads.
bool ScattersInto(const Graph& graph, const Op& op, ValueId input) {
  if (!op.Is<op::Scatter>()) return false;
  ValueId table = op.operands[0];
  while (graph.users(table).size() == 1 &&
         graph.producer(table).Is<op::Reshape>())
    table = graph.producer(table).operands[0];
  return table == input && graph.users(table).size() == 1;
}

}  // namespace

int64_t CarriedBy(const Op& op) {
  const auto* loop = op.As<op::Loop>();
  return loop != nullptr ? std::ssize(loop->body->outputs()) : 0;
}

Footprint::Footprint(const Graph& graph, int64_t carried)
    : graph_(graph),
      roots_(graph.value_count()),
      remote_(graph.value_count()),
      bytes_(graph.value_count()),
      last_uses_(graph.value_count()),
      overwritten_(graph.ops().size()) {
  for (int64_t i = 0; i < carried; ++i) {
    const Op* op = &graph.producer(graph.outputs()[i].value);
    if (op->Is<op::Reshape>()) op = &graph.producer(op->operands[0]);
    if ((op->Is<op::Map>() || ScattersInto(graph, *op, graph.inputs()[i])) &&
        !IsHeldRemotely(graph, graph.inputs()[i]))
      overwritten_[op->id] = graph.inputs()[i];
  }
  for (const Op& op : graph.ops()) {
    if (op.Is<op::Scatter>() && IsCache(graph, op.operands[0]))
      overwritten_[op.id] = op.operands[0];
    Add(op);
  }
}

bool Footprint::Works(const Op& op) {
  return !IsView(op.attrs) && !op.Is<op::Input>() && !op.Is<op::Constant>();
}

void Footprint::Add(const Op& op) {
  const ValueIds reads = ReadsOf(op);
  for (size_t i = 0; i < op.results.size(); ++i) {
    const ValueId result = op.results[i];
    last_uses_[result] = op.id;
    roots_[result] = IsView(op.attrs) ? reads : ValueIds{result};
    bool takes_room =
        Works(op) && !op.Is<op::Send>() && !overwritten_[op.id].valid();
    remote_[result] =
        NamesRemote(op) || op.Is<op::Store>() || op.Is<op::StoreRows>();
    if (op.Is<op::Loop>()) {
      // It carries in place what is always there.
      const ValueId first = op.operands[i + 1];
      const Op& producer = graph_.producer(first);
      remote_[result] = remote_[first] || StoresInto(op, i + 1);
      takes_room = !producer.Is<op::Input>() &&
                   (!producer.Is<op::Loop>() || bytes_[first] > 0);
    }
    if (op.Is<op::If>() && IsSent(op, i)) takes_room = false;
    if (takes_room && !remote_[result])
      bytes_[result] = graph_.type(result).packed_bytes();
  }
  if (!Works(op)) return;
  for (const ValueId root : reads) last_uses_[root] = op.id;
}

ValueIds Footprint::ReadsOf(const Op& op) const {
  ValueIds reads;
  for (const ValueId operand : op.operands)
    reads.insert(reads.end(), roots_[operand].begin(), roots_[operand].end());
  Distinct(reads);
  return reads;
}

IdVector<OpId, int64_t> Footprint::Live() const {
  std::vector<int64_t> changes(graph_.ops().size() + 1);
  for (const Op& op : graph_.ops()) {
    for (const ValueId root : op.results) {
      // A loop takes over the room of what it carries.
      const bool is_taken = graph_.op(last_uses_[root]).Is<op::Loop>() &&
                            op.Is<op::Loop>() && last_uses_[root] != op.id;
      changes[op.id.index()] += bytes_[root];
      changes[last_uses_[root].index() + (is_taken ? 0 : 1)] -= bytes_[root];
    }
  }
  IdVector<OpId, int64_t> live(graph_.ops().size());
  int64_t sum = 0;
  for (const Op& op : graph_.ops()) live[op.id] = sum += changes[op.id.index()];
  return live;
}

int64_t Footprint::Peak() const {
  const IdVector<OpId, int64_t> live = Live();
  int64_t peak = 0;
  for (const Op& op : graph_.ops()) {
    peak = std::max(peak, live[op.id]);
    for (const GraphRef& body : BodiesOf(op.attrs))
      peak =
          std::max(peak, live[op.id] + Footprint(*body, CarriedBy(op)).Peak());
  }
  return peak;
}

bool StoresInto(const Op& loop, size_t operand) {
  const Graph& body = *loop.As<op::Loop>()->body;
  const ValueId next = body.outputs()[operand].value;
  const Op& producer = body.producer(next);
  return producer.Is<op::Store>() || producer.Is<op::StoreRows>() ||
         (producer.Is<op::Loop>() &&
          StoresInto(producer, 1 + next.index() - producer.results[0].index()));
}

bool IsCache(const Graph& graph, ValueId value) {
  const auto* constant = graph.producer(value).As<op::Constant>();
  return constant != nullptr && constant->value.is_cache();
}

bool IsHeldRemotely(const Graph& graph, ValueId value) {
  const auto users = graph.users(value);
  return !users.empty() && std::ranges::all_of(users, [&](OpId user) {
    const Op& op = graph.op(user);
    return op.Is<op::Remote>() ||
           (op.Is<op::Pick>() && op.operands[0] != value);
  });
}

bool CanStreamRows(const Graph& graph, const Op& op) {
  if (!op.Is<op::Gather>()) return false;
  const Dims& table = graph.type(op.operands[0]).shape;
  const Op* root = &graph.producer(op.operands[0]);
  while (root->Is<op::Reshape>()) root = &graph.producer(root->operands[0]);
  return !IsView(root->attrs) && table[0] == 1 &&
         graph.type(op.operands[1]).elements() < table[1];
}

int64_t LastingBytes(const Graph& graph) {
  int64_t bytes = 0;
  auto add = [&](ValueId value) {
    if (!IsHeldRemotely(graph, value))
      bytes += graph.type(value).packed_bytes();
  };
  for (int64_t i = 0; i < graph.state_count(); ++i) add(graph.inputs()[i]);
  for (const Op& op : graph.ops()) {
    if (op.Is<op::Constant>()) add(op.results[0]);
    for (const GraphRef& body : BodiesOf(op.attrs))
      bytes += LastingBytes(*body);
  }
  return bytes;
}

}  // namespace tilewright
