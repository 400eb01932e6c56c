#include "lowering/tasks/carried.h"

#include <algorithm>

#include "absl/algorithm/container.h"
#include "absl/container/flat_hash_set.h"

namespace tilewright {
namespace {

std::optional<int64_t> PositionOf(const Graph& graph, ValueId value) {
  if (!graph.producer(value).Is<op::Input>()) return std::nullopt;
  return std::ranges::lower_bound(graph.inputs(), value) -
         graph.inputs().begin();
}

}  // namespace

std::vector<ValueId> AliasesOf(const Graph& graph, ValueId input) {
  std::vector<ValueId> aliases = {input};
  absl::flat_hash_set<ValueId> seen;
  for (size_t next = 0; next < aliases.size(); ++next) {
    const ValueId alias = aliases[next];
    for (const OpId user : graph.users(alias)) {
      const Op& op = graph.op(user);
      for (size_t i = 0; i < op.results.size(); ++i) {
        // A loop may carry its operand in place, and a scatter update it there.
        const bool shares = op.Is<op::Loop>() ? op.operands[i + 1] == alias
                            : op.Is<op::Scatter>() || op.Is<op::Store>() ||
                                    op.Is<op::StoreRows>()
                                ? op.operands[0] == alias
                                : IsView(op.attrs) || op.Is<op::Remote>();
        if (shares && seen.insert(op.results[i]).second)
          aliases.push_back(op.results[i]);
      }
    }
  }
  return aliases;
}

std::optional<int64_t> UpdatedInPlace(const Graph& graph, const Op& op,
                                      int64_t carried) {
  if (!op.Is<op::Map>()) return std::nullopt;
  ValueId result = op.results[0];
  for (const OpId user : graph.users(op.results[0])) {
    const Op& next = graph.op(user);
    if (next.Is<op::Reshape>() && graph.is_output(next.results[0]))
      result = next.results[0];
  }
  if (!graph.is_output(result)) return std::nullopt;
  const int64_t position =
      std::ranges::find(graph.outputs(), result, &Output::value) -
      graph.outputs().begin();
  if (position >= carried) return std::nullopt;
  const ValueId input = graph.inputs()[position];
  for (const ValueId alias : AliasesOf(graph, input)) {
    const auto users = graph.users(alias);
    // Through another view, the op would read elements that it has overwritten.
    const Op& producer = graph.producer(alias);
    const bool keeps_order = alias == input || (producer.Is<op::Reshape>() &&
                                                producer.operands[0] == input);
    if (graph.is_output(alias) || (!users.empty() && users.back() > op.id) ||
        (!keeps_order && absl::c_linear_search(op.operands, alias))) {
      return std::nullopt;
    }
  }
  return position;
}

std::optional<size_t> DyingOperand(const Graph& graph, const Op& op) {
  for (size_t i = 0; i < op.operands.size(); ++i) {
    const ValueId operand = op.operands[i];
    const Op* root = &graph.producer(operand);
    while (root->Is<op::Reshape>() || root->Is<op::Permute>())
      root = &graph.producer(root->operands[0]);
    if (graph.type(operand).dtype != graph.type(op.results[0]).dtype ||
        !(root->Is<op::Map>() || IsProduct(*root))) {
      continue;
    }
    auto dies = [&](ValueId alias) {
      const auto users = graph.users(alias);
      return !graph.is_output(alias) &&
             (users.empty() || users.back() <= op.id) &&
             (alias == operand || !absl::c_linear_search(op.operands, alias));
    };
    if (std::ranges::all_of(AliasesOf(graph, root->results[0]), dies)) return i;
  }
  return std::nullopt;
}

std::optional<int64_t> PeerOf(const Graph& graph, ValueId value, int64_t end) {
  constexpr size_t kMostValues = 16;
  std::vector<ValueId> values = {value};
  std::optional<int64_t> peer;
  auto offer = [&](ValueId operand) {
    const std::optional<int64_t> other = PositionOf(graph, operand);
    if (other && *other < peer.value_or(end)) peer = other;
  };
  for (size_t next = 0; next < std::min(values.size(), kMostValues); ++next) {
    for (const OpId user : graph.users(values[next])) {
      const Op& op = graph.op(user);
      if (op.Is<op::Map>() || op.Is<op::Reshape>()) {
        std::ranges::for_each(op.operands, offer);
        values.push_back(op.results[0]);
      } else if (const auto* loop = op.As<op::Loop>()) {
        const int64_t position =
            absl::c_find(op.operands, values[next]) - op.operands.begin();
        const auto inside =
            PeerOf(*loop->body, loop->body->inputs()[position], position);
        if (inside > 0) offer(op.operands[*inside]);
      }
    }
  }
  return peer;
}

}  // namespace tilewright
