#include "transforms/slicing/loop_plan.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <set>
#include <utility>

#include "support/arithmetic.h"

namespace tilewright::slicing {
namespace {

// A region reaches back over at most so many ops that need slicing, and in all.
constexpr int kMostLargeOps = 24;
constexpr int64_t kMostOps = 256;
constexpr double kStepsOfLoopControl = 3;
// A transfer of shorter runs of bytes takes about as long as one of these.
constexpr double kShortRun = 64;
// A trip reads and writes a sum, and may have to copy it back.
constexpr int kPassesOverSum = 4;
// Storing a tensor such as attention's scores is a last resort.
constexpr double kReluctanceToStore = 64;

double Real(int64_t value) { return static_cast<double>(value); }

int64_t BytesOf(const Graph& graph, const Node& node) {
  if (!MakesPair(*node.op)) return graph.type(node.value).packed_bytes();
  return graph.type(node.op->results[0]).packed_bytes() +
         graph.type(node.op->results[1]).packed_bytes();
}

// Sizes one region's slices, and estimates what its loop gains.
class Sizer {
 public:
  Sizer(const Analysis& analysis, LoopPlan& plan)
      : analysis_(analysis),
        graph_(analysis.graph()),
        limits_(analysis.limits()),
        plan_(plan),
        nodes_(plan.region.nodes),
        lives_(nodes_.size()) {
    for (int i = 0; i < std::ssize(nodes_); ++i) Note(i);
    for (int i = static_cast<int>(nodes_.size()) - 1; i >= 0; --i) {
      const int64_t end = IsView(nodes_[i].op->attrs) ? lives_[i].end : i + 1;
      for (const int input : nodes_[i].inputs) {
        if (input < 0) continue;
        lives_[input].end = std::max(lives_[input].end, end);
        if (IsTransfer(nodes_[input])) lives_[input].begin = i;
      }
    }
    for (const ValueId value : whole_) {
      const int64_t bytes = BytesToRead(graph_, value);
      const ValueIds& roots = analysis.footprint().roots(value);
      if (const Op& op = graph_.producer(roots[0]);
          roots.size() == 1 && analysis.MovesIntoLoops(op)) {
        kept_off_tiles_ += graph_.type(roots[0]).packed_bytes();
        cycles_of_kept_ += analysis.CyclesToComputeAgain(op);
      } else {
        Keep(bytes, 1, limits_.streams_weights && IsWeight(value));
      }
    }
  }

  // Whether there are slices to be had. If `in_blocks`, they are so thick that
  // an inner loop must cut another axis too.
  bool Size(bool in_blocks) {
    const int64_t fewest = CeilDiv(extent_, granule_ * kMaxLoopTrips);
    int64_t low = std::max<int64_t>(fewest, 1);
    int64_t high = CeilDiv(extent_, 2 * granule_);
    if (granule_ >= extent_) return false;
    is_idle_ = kept_off_tiles_ > 0 && Fits(RoundUp(extent_, granule_));
    while (low < high) {
      const int64_t middle = (low + high + 1) / 2;
      if (Fits(middle * granule_)) {
        low = middle;
      } else {
        high = middle - 1;
      }
    }
    if (in_blocks) {
      const int64_t side =
          std::min(SideOfTile(low * granule_), CeilDiv(extent_, 2)) / granule_;
      if (side < 2 * low) return false;
      low = side;
      // The inner loop's halos add about as much again.
      FindSpans(low * granule_);
      inner_halos_ = Halos();
    }
    // Slices that divide evenly need no masks, which is worth a few more trips.
    const int64_t trips = CeilDiv(extent_, low * granule_);
    int64_t step = RoundUp(CeilDiv(extent_, trips), granule_);
    const int64_t most =
        must_divide_ ? std::min(extent_, kMaxLoopTrips) : trips + trips / 4;
    for (int64_t count = trips; count <= most; ++count) {
      if (extent_ % (count * granule_) != 0) continue;
      step = extent_ / count;
      break;
    }
    const Bytes bytes = Measure(step, /*skips_virtual=*/false);
    plan_.nests = kept_off_tiles_ > 0 || bytes.largest >= limits_.large;
    return std::ranges::none_of(nodes_, [&](const Node& node) {
      return node.dimension != nullptr && node.dimension->must_divide &&
             node.RateOfDimension().Of(step) * plan_.count !=
                 node.dimension->extent;
    });
  }

  // Whether the loop only halves what would fit whole, and leaves the work to
  // others.
  bool IsIdle() const { return is_idle_; }
  bool KeepsTooMuch() const { return kept_on_tiles_ > limits_.room / 2; }

  // The loop's cycles, less what its members would take alone.
  double Cost(const Placement& placement) {
    const Costs& costs = limits_.costs;
    const Bytes bytes = Measure(plan_.step, /*skips_virtual=*/false);
    const double trips = Real(plan_.count);
    double cycles = trips * cycles_of_kept_;
    double of_trip = kStepsOfLoopControl * costs.of_step;
    for (size_t i = 0; i < nodes_.size(); ++i) {
      const Node& node = nodes_[i];
      const double share = node.axis < 0 ? 1
                                         : trips * Real(plan_.spans[i].size()) /
                                               Real(ExtentOf(node));
      if (IsTransfer(node) || (node.is_sink && node.axis >= 0) ||
          node.op->Is<op::Store>()) {
        of_trip += costs.of_transfer;
        const int moved = node.axis < 0 ? node.inputs[1] : static_cast<int>(i);
        cycles += trips * Real(SliceBytes(moved)) * costs.of_remote_byte *
                  (1 + kShortRun / RunOf(moved));
      }
      if (IsTransfer(node) || IsView(node.op->attrs)) continue;
      of_trip += costs.of_step;
      cycles += share * costs.of_op(graph_, *node.op);
    }
    // Inner loops will make more trips, and a few more than one loop would.
    const double inner =
        plan_.nests ? 1.25 * std::max(1.0, Real(bytes.peak + kept_off_tiles_) /
                                               Budget())
                    : 1;
    cycles = cycles * inner_halos_ + trips * inner * of_trip;
    for (const ValueId root : ReadsOf(analysis_, plan_.region)) {
      const Op& op = graph_.producer(root);
      if (!analysis_.IsVirtual(op) || placement.is_wanted[root]) continue;
      cycles += (analysis_.CyclesToComputeAgain(op) + CyclesAlone(op)) *
                (analysis_.Expands(op) ? kReluctanceToStore : 1);
    }
    for (const OpId id : plan_.region.members) {
      const Op& op = graph_.op(id);
      if (!analysis_.IsVirtual(op) || placement.is_wanted[op.results[0]])
        cycles -= CyclesAlone(op);
    }
    return cycles;
  }

 private:
  struct Bytes {
    int64_t peak = 0;
    int64_t largest = 0;
    int64_t moved = 0;
  };

  static bool IsTransfer(const Node& node) {
    return node.dimension == nullptr || node.op->Is<op::Load>();
  }
  bool IsWeight(ValueId value) const {
    return std::ranges::all_of(
        analysis_.footprint().roots(value),
        [&](ValueId root) { return !Footprint::Works(graph_.producer(root)); });
  }
  int64_t ExtentOf(const Node& node) const {
    return node.axis < 0 ? node.dimension->extent
                         : graph_.type(node.value).shape[node.axis];
  }
  int64_t SliceBytes(int index) const {
    const Node& node = nodes_[index];
    return node.axis < 0 ? 0
                         : BytesOf(graph_, node) / ExtentOf(node) *
                               plan_.spans[index].size();
  }
  double RunOf(int index) const {
    const Node& node = nodes_[index];
    const Dims& shape = graph_.type(node.value).shape;
    return Real(SliceBytes(index)) /
           Real(Product(DimSpan(shape).first(node.axis)));
  }
  double Budget() const { return Real(limits_.room) / 2; }

  // A tensor that every trip passes over.
  void Keep(int64_t bytes, int passes, bool is_streamed = false) {
    const bool is_large = bytes >= limits_.large;
    if (is_large || !is_streamed)
      (is_large ? kept_off_tiles_ : kept_on_tiles_) += bytes;
    cycles_of_kept_ +=
        passes * Real(bytes) *
        (is_large || is_streamed ? limits_.costs.of_remote_byte
                                 : limits_.costs.of_exchanged_byte);
  }

  void Note(int index) {
    const Node& node = nodes_[index];
    lives_[index] = {index, index + 1};
    granule_ = std::min(kMaxElements, std::lcm(granule_, node.rate.under));
    if (node.dimension == nullptr) return;
    granule_ = std::min(kMaxElements,
                        std::lcm(granule_, node.RateOfDimension().under));
    must_divide_ |= node.dimension->must_divide;
    if (node.is_sink)
      extent_ = std::max(
          extent_, CeilDiv(ExtentOf(node) * node.rate.under, node.rate.over));
    if (node.dimension->kind == Dimension::kSummed)
      Keep(TermTypeOf(graph_, *node.op).packed_bytes(), kPassesOverSum);
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      const Use::Kind kind = node.dimension->uses[i].kind;
      if (LeavesOffTiles(graph_, *node.op, i)) continue;
      const ValueId operand = node.op->operands[i];
      if (kind == Use::kWhole && IsPipelined(graph_, *node.op, i, limits_)) {
        streams_operand_ = true;
        cycles_of_kept_ +=
            Real(BytesToRead(graph_, operand)) * limits_.costs.of_remote_byte;
      } else if (kind == Use::kWhole) {
        whole_.insert(operand);
      }
      if (kind == Use::kCarried) Keep(BytesOf(graph_, node), kPassesOverSum);
    }
  }

  void FindSpans(int64_t step) {
    plan_.step = step;
    plan_.count = CeilDiv(extent_, step);
    constexpr int64_t kFar = std::numeric_limits<int64_t>::max();
    plan_.spans.assign(nodes_.size(), {kFar, -kFar});
    auto widen = [](Span& span, Span more) {
      span = {std::min(span.begin, more.begin), std::max(span.end, more.end)};
    };
    for (size_t i = nodes_.size(); i-- > 0;) {
      const Node& node = nodes_[i];
      Span& span = plan_.spans[i];
      if (node.is_sink) widen(span, {0, node.rate.Of(step)});
      if (node.dimension == nullptr) continue;
      const int64_t unit = node.dimension->unit;
      const Span units{FloorDiv(span.begin, unit), CeilDiv(span.end, unit)};
      span = {units.begin * unit, units.end * unit};
      for (size_t j = 0; j < node.inputs.size(); ++j) {
        if (node.inputs[j] >= 0)
          widen(plan_.spans[node.inputs[j]],
                SpanOf(node.dimension->uses[j], units));
      }
    }
  }

  Bytes Measure(int64_t step, bool skips_virtual) {
    FindSpans(step);
    Bytes bytes;
    std::vector<int64_t> changes(nodes_.size() + 1);
    for (int i = 0; i < std::ssize(nodes_); ++i) {
      const Node& node = nodes_[i];
      const bool is_view = !IsTransfer(node) && IsView(node.op->attrs);
      if (node.op->Is<op::Broadcast>() ||
          (skips_virtual && !IsTransfer(node) && !node.is_sink &&
           (is_view || analysis_.IsVirtual(*node.op))))
        continue;
      const int64_t own = SliceBytes(i);
      bytes.largest = std::max(bytes.largest, own);
      if (is_view) continue;
      if (IsTransfer(node) || node.is_sink) bytes.moved += own;
      changes[lives_[i].begin] += own;
      changes[lives_[i].end] -= own;
    }
    int64_t live = 0;
    for (const int64_t change : changes)
      bytes.peak = std::max(bytes.peak, live += change);
    return bytes;
  }

  // How much more than its share a trip covers, on average over the ops.
  double Halos() const {
    double sum = 0;
    for (size_t i = 0; i < nodes_.size(); ++i)
      sum += Real(plan_.spans[i].size()) / Real(nodes_[i].rate.Of(plan_.step));
    return sum / Real(std::ssize(nodes_));
  }

  // Thin slices of an image are mostly halo, and square blocks far less so.
  // Gives the side of a block with the area of a slice of `step` rows, or else
  // zero.
  int64_t SideOfTile(int64_t step) {
    constexpr double kMuchHalo = 1.25;
    const double full =
        Real(Measure(step, /*skips_virtual=*/false).peak) / Budget();
    const Node& first =
        *std::ranges::max_element(nodes_, {}, [&](const Node& node) {
          return node.axis < 2 ? 0 : BytesOf(graph_, node);
        });
    if (first.axis < 2 || kept_off_tiles_ > 0 || Halos() < kMuchHalo) return 0;
    Dims others = graph_.type(first.value).shape;
    others[0] = others[1] = others[first.axis] = 1;
    const double area = Real(std::ranges::max(others)) *
                        Real(first.rate.Of(step)) * Halos() /
                        std::max(full, 1.0);
    const double side = std::sqrt(area);
    if (2 * side > Real(std::ranges::max(others))) return 0;
    return static_cast<int64_t>(side) * first.rate.under / first.rate.over;
  }

  // A lone matmul whose operands are both large moves least in square blocks of
  // its result, even if inner loops must then cut its slices again.
  int64_t SideOfBlock() const {
    const bool is_alone = std::ranges::all_of(nodes_, [&](const Node& node) {
      return node.is_sink || IsTransfer(node) || IsView(node.op->attrs) ||
             analysis_.IsVirtual(*node.op) ||
             (node.op->Is<op::Matmul>() && plan_.region.members.size() <= 2);
    });
    const auto matmul = std::ranges::find_if(nodes_, [](const Node& node) {
      return node.dimension != nullptr && node.op->Is<op::Matmul>() &&
             node.axis > 0;
    });
    if (!is_alone || matmul == nodes_.end() || matmul->rate != Rate()) return 0;
    return static_cast<int64_t>(0.9 *
                                std::sqrt(Real(limits_.large) / sizeof(float)));
  }

  // Where each trip passes over a large tensor, inner loops cut that, and the
  // virtual tensors with it. So the trips are as few as the rest allows.
  bool Fits(int64_t step) {
    const bool nests = kept_off_tiles_ > 0;
    if (nests && step <= SideOfBlock()) return true;
    const Bytes bytes = Measure(step, /*skips_virtual=*/nests);
    const double budget = std::min(
        Budget(),
        Real(limits_.room - std::min(kept_on_tiles_, limits_.room / 2)) * 0.6);
    if (bytes.largest >= limits_.large ||
        Real(bytes.peak) > budget / (nests ? 2 : 1))
      return false;
    // Overlap isn't worth very thin slices, nor more passes over an operand.
    return nests || streams_operand_ ||
           bytes.moved <= std::max(limits_.transfers.value_or(bytes.moved),
                                   limits_.room / 64);
  }

  double CyclesAlone(const Op& op) const {
    const Costs& costs = limits_.costs;
    if (!analysis_.NeedsSlicing(op)) return costs.of_op(graph_, op);
    const double bytes = Real(DemandOf(graph_, op).all);
    return costs.of_op(graph_, op) + bytes * costs.of_remote_byte +
           std::max(2.0, bytes / Budget()) *
               ((kStepsOfLoopControl + 1) * costs.of_step +
                2 * costs.of_transfer);
  }

  const Analysis& analysis_;
  const Graph& graph_;
  const Limits& limits_;
  LoopPlan& plan_;
  const std::vector<Node>& nodes_;
  std::vector<Span> lives_;  // By node, in nodes.
  std::set<ValueId> whole_;
  int64_t granule_ = 1;  // Steps are multiples of it.
  int64_t extent_ = 1;   // That the steps must cover.
  bool must_divide_ = false;
  bool is_idle_ = false;
  bool streams_operand_ = false;  // Whether each trip pipelines a large one.
  double inner_halos_ = 1;
  int64_t kept_on_tiles_ = 0;
  int64_t kept_off_tiles_ = 0;
  double cycles_of_kept_ = 0;
};

// No op moves past one that works in place, or that other chips wait for.
bool IsBarrier(const Op& op) {
  return op.Is<op::Loop>() || op.Is<op::If>() || op.Is<op::Put>() ||
         op.Is<op::Get>() || op.Is<op::StoreRows>() || op.Is<op::Send>();
}

// Where a region that ends in `last` might begin, nearest first.
std::vector<OpId> StartsBefore(const Analysis& analysis,
                               const Placement& placement, const Op& last) {
  std::vector<OpId> large = {last.id};
  const int64_t stop = std::max<int64_t>(0, last.id.index() - kMostOps);
  for (int64_t i = last.id.index() - 1;
       i >= stop && std::ssize(large) < kMostLargeOps; --i) {
    const Op& op = analysis.graph().op(OpId(i));
    if (IsBarrier(op)) break;
    if (analysis.NeedsSlicing(op) && !placement.is_placed[op.id])
      large.push_back(op.id);
  }
  std::vector<OpId> starts;
  for (size_t i = 0; i + 1 < large.size(); i += 1 + i / 6)
    starts.push_back(large[i]);
  starts.push_back(large.back());
  return starts;
}

}  // namespace

std::vector<ValueId> ReadsOf(const Analysis& analysis, const Region& region) {
  std::set<ValueId> reads;
  auto add = [&](ValueId value, const Use& use) {
    for (const ValueId root : analysis.SourcesOf(value, use))
      reads.insert(root);
  };
  for (const Node& node : region.nodes) {
    if (node.dimension == nullptr) {
      for (const ValueId result : node.op->results) {
        if (result == node.value || MakesPair(*node.op))
          add(result, {Use::kOffTiles});
      }
    }
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      if (node.inputs[i] < 0)
        add(node.op->operands[i], node.dimension->uses[i]);
    }
  }
  for (const Node& node : region.nodes) {
    if (node.is_running) reads.erase(node.op->results[0]);
  }
  for (const OpId id : region.followers)
    reads.erase(analysis.graph().op(id).results[0]);
  return {reads.begin(), reads.end()};
}

std::optional<LoopPlan> PlanLoop(const Analysis& analysis,
                                 const Placement& placement, const Op& last) {
  std::optional<LoopPlan> best;
  std::pair<bool, double> least;
  auto offer = [&](const Dimension& dimension, const Growth& growth) {
    std::optional<Region> region =
        Grow(analysis, placement, last, dimension, growth);
    if (!region) return;
    LoopPlan plan{*std::move(region)};
    if (growth.has_running) {
      plan.softmax = FindRunningSoftmax(analysis.graph(), plan.region);
      if (!plan.softmax) return;
    }
    for (const bool in_blocks : {false, true}) {
      Sizer sizer(analysis, plan);
      if ((growth.recomputes && sizer.KeepsTooMuch()) ||
          !sizer.Size(in_blocks) || (plan.softmax && plan.nests))
        return;
      const std::pair rank(sizer.IsIdle(), sizer.Cost(placement));
      if (best && rank >= least) continue;
      least = rank;
      best = plan;
    }
  };
  const std::vector<OpId> starts = StartsBefore(analysis, placement, last);
  for (const Dimension& dimension : analysis.DimensionsOf(last)) {
    offer(dimension, {last.id, /*recomputes=*/false});
    for (const OpId first : starts) {
      offer(dimension, {first});
      if (dimension.kind == Dimension::kSummed)
        offer(dimension, {.first = first, .has_running = true});
    }
  }
  return best;
}

}  // namespace tilewright::slicing
