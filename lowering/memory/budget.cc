#include "lowering/memory/budget.h"

#include <algorithm>
#include <bit>

#include "absl/container/flat_hash_set.h"
#include "backend/target.h"
#include "ir/footprint.h"

namespace tilewright {
namespace {

// Notes the bytes that are live at each op, with `outside` live around the
// graph.
void Measure(const Graph& graph, int64_t carried, int64_t outside,
             absl::flat_hash_map<const Op*, int64_t>& live_at) {
  const IdVector<OpId, int64_t> live = Footprint(graph, carried).Live();
  for (const Op& op : graph.ops()) {
    live_at[&op] = std::max(live_at[&op], outside + live[op.id]);
    for (const GraphRef& body : BodiesOf(op.attrs))
      Measure(*body, CarriedBy(op), outside + live[op.id], live_at);
  }
}

using Kinds = absl::flat_hash_set<std::pair<size_t, std::vector<TensorType>>>;

// About how many copies a tile's code holds. An op of a kind and of sizes that
// came before shares most of its code.
int64_t CountCopies(const Graph& graph, Kinds& seen) {
  constexpr int64_t kOfNewStep = 40;
  constexpr int64_t kOfRepeatedStep = 3;
  int64_t copies = 0;
  for (const Op& op : graph.ops()) {
    for (const GraphRef& body : BodiesOf(op.attrs))
      copies += CountCopies(*body, seen);
    if (IsView(op.attrs) || op.operands.empty()) continue;
    std::vector<TensorType> types;
    for (const ValueId operand : op.operands)
      types.push_back(graph.type(operand));
    const bool is_new = seen.emplace(op.attrs.index(), std::move(types)).second;
    copies +=
        (op.Is<op::Map>() ? 1 : 2) * (is_new ? kOfNewStep : kOfRepeatedStep);
  }
  return copies;
}

}  // namespace

Budgets::Budgets(const Graph& graph, const Target& target, int64_t room)
    : tiles_(target.tiles()),
      room_(room),
      least_(std::min((room + GuessCode(graph, target)) / 14, room / 6)),
      resident_(LastingBytes(graph)) {
  Measure(graph, graph.state_count(), 0, live_);
}

int64_t Budgets::Of(const Op& op) const {
  const int64_t left = room_ - (resident_ + live_.at(&op)) / tiles_;
  // Where even the tensors can't fit, ordinary plans give a more useful report.
  const int64_t budget =
      left > -room_ / 4 ? std::max(left, least_) : 4 * least_;
  // Equal layers share one search if their budgets round alike.
  const int shift = std::max(0, std::bit_width<uint64_t>(budget) - 3);
  return budget >> shift << shift;
}

int64_t GuessCode(const Graph& graph, const Target& target) {
  // A tile has fewer others to trade with on a smaller chip.
  constexpr int64_t kManyTiles = 128;
  Kinds seen;
  return target.resident_code_bytes() +
         CountCopies(graph, seen) *
             std::clamp<int64_t>(target.tiles(), 8, kManyTiles) / kManyTiles *
             target.copy_code_bytes();
}

int64_t GuessRoom(const Graph& graph, const Target& target) {
  const int64_t tile = target.tile_bytes();
  return std::max({tile - GuessCode(graph, target) - tile / 10,
                   (tile - target.resident_code_bytes()) / 4, int64_t{256}});
}

}  // namespace tilewright
