#include "transforms/slicing/analysis.h"

#include <algorithm>
#include <set>

#include "transforms/memory/evict.h"

namespace tilewright::slicing {
namespace {

constexpr size_t kMostVirtualOps = 12;
// A tensor this much larger than its sources is virtual whatever that costs, so
// that memory grows with the sources. Attention's gradient takes two products.
constexpr double kExpansion = 16;
constexpr int64_t kMostVirtualProducts = 2;

}  // namespace

Analysis::Analysis(const Graph& graph, const Limits& limits)
    : graph_(graph), limits_(limits), footprint_(graph, 0) {
  IdVector<ValueId, bool> overwritten(graph.value_count());
  for (const Op& op : graph.ops()) {
    const int64_t count = op.Is<op::StoreRows>() ? 1 : CarriedBy(op);
    for (int64_t i = 0; i < count; ++i) {
      for (const ValueId root : footprint_.roots(op.operands[i]))
        overwritten[root] = footprint_.is_remote(root);
    }
  }
  for (const Op& op : graph.ops()) {
    // What is packed from slices is best packed and read while they are there.
    auto follows_slices = [&](ValueId root) {
      const Op& maker = graph.producer(root);
      return op.Is<op::Pack>() ? needs_slicing_[maker.id]
                               : IsProduct(op) && maker.Is<op::Pack>() &&
                                     IsLarge(maker.operands[0]);
    };
    needs_slicing_.Add(
        (DemandOf(graph, op, limits).largest >= limits.large ||
         std::ranges::any_of(footprint_.ReadsOf(op), follows_slices)) &&
        !DimensionsOf(op).empty());
    again_.Add(Weigh(op, overwritten));
  }
}

std::optional<Analysis::Again> Analysis::Weigh(
    const Op& op, const IdVector<ValueId, bool>& overwritten) const {
  const ValueIds reads = footprint_.ReadsOf(op);
  if (std::ranges::any_of(reads,
                          [&](ValueId root) { return overwritten[root]; }))
    return std::nullopt;
  const bool is_free = op.Is<op::Iota>() || op.Is<op::Load>();
  if (!is_free &&
      !((CanRunAgain(op) || op.Is<op::Scatter>()) && IsLarge(op.results[0])))
    return std::nullopt;
  std::set<OpId> ops = {op.id};
  for (const ValueId root : reads) {
    if (const auto& before = again_[graph_.producer(root).id];
        before && !op.Is<op::Load>())
      ops.insert(before->ops.begin(), before->ops.end());
  }
  Again again{.ops = {ops.begin(), ops.end()}};
  std::set<ValueId> loaded;
  int64_t products = 0;
  for (const OpId id : ops) {
    const Op& one = graph_.op(id);
    if (one.Is<op::Load>()) {
      loaded.insert(one.results[0]);
      continue;
    }
    again.cycles += limits_.costs.of_op(graph_, one);
    products += IsProduct(one) ? 1 : 0;
    for (const ValueId root : footprint_.ReadsOf(one)) {
      if (!ops.contains(graph_.producer(root).id)) loaded.insert(root);
    }
  }
  double loaded_bytes = 0;
  for (const ValueId root : loaded)
    loaded_bytes += static_cast<double>(graph_.type(root).packed_bytes());
  again.cycles += loaded_bytes * limits_.costs.of_remote_byte;
  const auto bytes =
      static_cast<double>(graph_.type(op.results[0]).packed_bytes());
  again.expands = !is_free && bytes >= kExpansion * loaded_bytes &&
                  products <= kMostVirtualProducts;
  const bool pays =
      again.expands || again.cycles <= bytes * limits_.costs.of_remote_byte;
  if (is_free || (pays && ops.size() <= kMostVirtualOps)) return again;
  return std::nullopt;
}

ValueIds Analysis::SourcesOf(ValueId value, const Use& use) const {
  ValueIds sources;
  for (const ValueId root : footprint_.roots(value)) {
    const Op& op = graph_.producer(root);
    if (use.kind != Use::kWhole || !MovesIntoLoops(op)) {
      sources.push_back(root);
      continue;
    }
    for (size_t i = 0; i < op.operands.size(); ++i) {
      const ValueIds more = SourcesOf(
          op.operands[i],
          {LeavesOffTiles(graph_, op, i) ? Use::kOffTiles : Use::kWhole});
      sources.insert(sources.end(), more.begin(), more.end());
    }
  }
  return sources;
}

const std::vector<Dimension>& Analysis::DimensionsOf(const Op& op) const {
  const auto [entry, is_new] = dimensions_.try_emplace(op.id);
  if (is_new) entry->second = slicing::DimensionsOf(graph_, op);
  return entry->second;
}

const Dimension* Analysis::Along(const Op& op, int64_t axis) const {
  for (const Dimension& one : DimensionsOf(op)) {
    if (one.kind == Dimension::kParallel && one.axis == axis) return &one;
  }
  return nullptr;
}

}  // namespace tilewright::slicing
