#include "transforms/slicing/region.h"

#include <algorithm>
#include <cstdlib>
#include <map>
#include <set>

#include "absl/container/flat_hash_set.h"

namespace tilewright::slicing {
namespace {

// An op that is read in more ways than this is loaded.
constexpr size_t kMostNodesOfOp = 2;
// Rates stay far from overflow.
constexpr int64_t kMostRate = int64_t{1} << 24;

class Grower {
 public:
  Grower(const Analysis& analysis, const Placement& placement,
         const Growth& growth)
      : analysis_(analysis),
        graph_(analysis.graph()),
        placement_(placement),
        growth_(growth) {}

  std::optional<Region> Run(const Op& last, const Dimension& dimension) && {
    AddSink(last, dimension, {});
    for (int64_t i = last.id.index() - 1; i >= growth_.first.index(); --i) {
      const Op& op = graph_.op(OpId(i));
      if (Footprint::Works(op) && !placement_.is_placed[op.id]) VisitNear(op);
    }
    for (auto at = nodes_of_.lower_bound(growth_.first);
         at != nodes_of_.begin();) {
      const Op& op = graph_.op((--at)->first);
      if (ComputesAgain(op)) Compute(op);
    }
    if (growth_.has_running && std::ranges::none_of(nodes_, &Node::is_running))
      return std::nullopt;
    Finish();
    return std::move(region_);
  }

 private:
  using Roots = absl::flat_hash_set<ValueId>;

  static bool Has(const Roots& roots, const Op& op) {
    return std::ranges::any_of(op.results,
                               [&](ValueId id) { return roots.contains(id); });
  }
  void Mark(Roots& roots, ValueId value) const {
    for (const ValueId root : analysis_.footprint().roots(value))
      roots.insert(root);
  }
  void MarkReads(Roots& roots, const Op& op) const {
    for (const ValueId operand : op.operands) Mark(roots, operand);
  }
  bool IsReadAfter(const Op& op) const {
    return Has(after_, op) || std::ranges::any_of(op.results, [&](ValueId id) {
             return placement_.is_wanted[id];
           });
  }

  // The dimension that gives a node's slices, or null.
  const Dimension* DimensionOf(const Node& node) const {
    if (std::max(node.rate.over, node.rate.under) > kMostRate) return nullptr;
    return analysis_.Along(*node.op, node.axis);
  }

  int Demand(ValueId value, int64_t axis, Rate rate, int64_t offset) {
    const Op& op = graph_.producer(value);
    for (const int known : nodes_of_[op.id]) {
      const Node& node = nodes_[known];
      if ((node.value == value || MakesPair(op)) && node.axis == axis &&
          node.rate == rate &&
          std::abs(node.offset - offset) <= graph_.type(value).shape[axis] / 8)
        return known;
    }
    const auto index = static_cast<int>(nodes_.size());
    nodes_of_[op.id].push_back(index);
    nodes_.push_back({.op = &op,
                      .value = value,
                      .axis = axis,
                      .rate = rate,
                      .offset = offset});
    if (!IsView(op.attrs)) return index;
    if (const Dimension* dimension = DimensionOf(nodes_[index])) {
      Expand(index, *dimension);
    } else {
      Mark(whole_, value);
    }
    return index;
  }

  void Expand(int index, const Dimension& dimension) {
    nodes_[index].dimension = &dimension;
    const Node node = nodes_[index];
    for (size_t i = 0; i < dimension.uses.size(); ++i) {
      const Use& use = dimension.uses[i];
      const ValueId operand = node.op->operands[i];
      int input = -1;
      if (use.kind == Use::kSliced) {
        input =
            Demand(operand, use.axis, node.RateOfDimension().Times(use.scale),
                   node.offset / dimension.unit * use.scale + use.offset);
      } else {
        for (const ValueId root : analysis_.SourcesOf(operand, use))
          (use.kind == Use::kAfter ? before_ : whole_).insert(root);
      }
      nodes_[index].inputs.push_back(input);
    }
  }

  Node& AddSink(const Op& op, const Dimension& dimension, Rate rate) {
    const auto index = static_cast<int>(nodes_.size());
    const bool is_parallel = dimension.kind == Dimension::kParallel;
    nodes_.push_back({.op = &op,
                      .value = op.results[0],
                      .axis = is_parallel ? dimension.axis : -1,
                      .rate = rate.Times(dimension.unit),
                      .is_sink = true});
    Expand(index, dimension);
    region_.members.push_back(op.id);
    return nodes_[index];
  }

  bool CanCompute(const Op& op) const {
    const auto found = nodes_of_.find(op.id);
    return found != nodes_of_.end() && found->second.size() <= kMostNodesOfOp &&
           std::ranges::all_of(found->second, [&](int i) {
             return DimensionOf(nodes_[i]) != nullptr;
           });
  }
  bool ComputesAgain(const Op& op) const {
    return growth_.recomputes && analysis_.IsVirtual(op) && !Has(whole_, op) &&
           CanCompute(op);
  }
  void Compute(const Op& op) {
    for (const int index : std::vector(nodes_of_[op.id]))
      Expand(index, *DimensionOf(nodes_[index]));
  }

  // The rate at which the loop already slices a value along that axis, if it
  // slices it, or what it would be made of.
  std::optional<Rate> RateOf(ValueId value, int64_t axis, int depth = 8) const {
    const Op& op = graph_.producer(value);
    if (const auto found = nodes_of_.find(op.id); found != nodes_of_.end()) {
      for (const int index : found->second) {
        if (nodes_[index].value == value && nodes_[index].axis == axis)
          return nodes_[index].rate;
      }
    }
    if (depth == 0 || !(IsView(op.attrs) || analysis_.IsVirtual(op)))
      return std::nullopt;
    const Dimension* dimension = analysis_.Along(op, axis);
    if (dimension == nullptr) return std::nullopt;
    const std::optional<Rate> rate = Match(op, *dimension, depth - 1).rate;
    return rate ? std::optional(rate->Times(dimension->unit)) : std::nullopt;
  }

  struct Shared {
    std::optional<Rate> rate;
    int64_t bytes = 0;
  };
  // The largest operand that an op could share with the loop.
  Shared Match(const Op& op, const Dimension& dimension, int depth = 8) const {
    Shared best;
    for (size_t i = 0; i < dimension.uses.size(); ++i) {
      const Use& use = dimension.uses[i];
      const int64_t bytes = BytesToRead(graph_, op.operands[i]);
      if (use.kind != Use::kSliced || bytes <= best.bytes) continue;
      if (const std::optional<Rate> rate =
              RateOf(op.operands[i], use.axis, depth))
        best = {rate->Times(1, use.scale), bytes};
    }
    return best;
  }

  // Makes a sink of an op that shares an operand with the loop.
  bool Join(const Op& op, bool is_running) {
    Shared best;
    const Dimension* chosen = nullptr;
    for (const Dimension& dimension : analysis_.DimensionsOf(op)) {
      const Shared shared = Match(op, dimension);
      if (shared.bytes <= best.bytes ||
          (is_running && dimension.kind != Dimension::kSummed))
        continue;
      best = shared;
      chosen = &dimension;
    }
    if (chosen == nullptr || !best.rate) return false;
    AddSink(op, *chosen, *best.rate).is_running = is_running;
    return true;
  }

  bool MayRun(const Op& op) const {
    return op.Is<op::Reduce>() && op.id >= growth_.first &&
           analysis_.NeedsSlicing(op) && !placement_.is_placed[op.id];
  }

  // Takes in an op whose whole result the loop reads, as it would be so far.
  bool TakeAsRunning(const Op& op) {
    if (MayRun(op)) return Join(op, /*is_running=*/true);
    if (!op.Is<op::Map>() || op.operands.size() != 1 ||
        !MayRun(graph_.producer(op.operands[0])))
      return false;
    region_.followers.push_back(op.id);
    MarkReads(whole_, op);
    if (IsReadAfter(op)) PlaceAfter(op);
    return true;
  }

  void PlaceAfter(const Op& op) {
    region_.after.push_back(op.id);
    MarkReads(after_, op);
  }

  void VisitNear(const Op& op) {
    const bool is_sliced = nodes_of_.contains(op.id);
    if (Has(before_, op) || Has(whole_, op)) {
      if (growth_.has_running && !is_sliced && !Has(before_, op) &&
          TakeAsRunning(op))
        return;
      if (ComputesAgain(op)) Compute(op);
    } else if (is_sliced) {
      if (CanCompute(op)) {
        Compute(op);
        nodes_[nodes_of_[op.id][0]].is_sink = IsReadAfter(op);
        region_.members.push_back(op.id);
        return;
      }
    } else if (!IsReadAfter(op)) {
      return;
    } else if (analysis_.NeedsSlicing(op)) {
      if (Join(op, /*is_running=*/false)) return;
    } else if (!op.Is<op::Remote>() && !op.Is<op::Blank>()) {
      return PlaceAfter(op);
    }
    MarkReads(before_, op);
  }

  // A view of nothing that is computed or repeated is loaded as it is. Nodes
  // that no sink then reads go.
  void Finish() {
    std::vector<int> order(nodes_.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, {},
                             [&](int i) { return nodes_[i].op->id; });
    for (const int index : order) {
      Node& node = nodes_[index];
      if (!IsView(node.op->attrs) || node.op->Is<op::Broadcast>() ||
          std::ranges::any_of(node.inputs, [&](int i) {
            return i >= 0 && nodes_[i].dimension != nullptr;
          }))
        continue;
      node.dimension = nullptr;
      node.inputs.clear();
    }
    std::vector<bool> is_read(nodes_.size());
    for (const int index : std::views::reverse(order)) {
      if (!is_read[index] && !nodes_[index].is_sink) continue;
      is_read[index] = true;
      for (const int input : nodes_[index].inputs) {
        if (input >= 0) is_read[input] = true;
      }
    }
    std::vector<int> positions(nodes_.size());
    for (const int index : order) {
      if (!is_read[index]) continue;
      positions[index] = static_cast<int>(region_.nodes.size());
      for (int& input : region_.nodes.emplace_back(nodes_[index]).inputs) {
        if (input >= 0) input = positions[input];
      }
    }
  }

  const Analysis& analysis_;
  const Graph& graph_;
  const Placement& placement_;
  const Growth& growth_;
  Region region_;
  std::vector<Node> nodes_;
  std::map<OpId, std::vector<int>> nodes_of_;
  // The roots that are read whole: before the loop, in it and after it.
  Roots before_;
  Roots whole_;
  Roots after_;
};

}  // namespace

std::optional<Region> Grow(const Analysis& analysis, const Placement& placement,
                           const Op& last, const Dimension& dimension,
                           const Growth& growth) {
  return Grower(analysis, placement, growth).Run(last, dimension);
}

}  // namespace tilewright::slicing
