#include "transforms/memory/evict.h"

#include <algorithm>
#include <limits>
#include <set>
#include <utility>
#include <vector>

#include "transforms/bodies.h"
#include "transforms/memory/replay.h"

namespace tilewright {
namespace {

constexpr double kImpossible = std::numeric_limits<double>::infinity();
// To bring back one tensor, no more ops than this may run.
constexpr size_t kMaxChain = 48;
// Nor more, in all, than this many times the graph's own.
constexpr int64_t kMaxGrowth = 3;
// Tensors under this share of the budget free too little to bother with.
constexpr int64_t kSmallShare = 8192;
// Keeps the time for a deep graph in proportion to its ops.
constexpr int64_t kSample = 192;

class Walk {
 public:
  Walk(const Graph& graph, int64_t carried, int64_t budget,
       const EvictionCosts& costs)
      : graph_(graph),
        footprint_(graph, carried),
        budget_(budget),
        costs_(costs),
        replay_(graph, footprint_),
        tensors_(graph.value_count()),
        reads_(graph.ops().size()) {
    for (const Op& op : graph.ops()) {
      if (!Footprint::Works(op)) continue;
      reads_[op.id] = footprint_.ReadsOf(op);
      for (const ValueId root : reads_[op.id])
        tensors_[root].uses.push_back(op.id);
      ++allowance_;
    }
    allowance_ *= kMaxGrowth;
    // Below what one op needs, dropping more would not lower the peak.
    for (const Op& op : graph.ops()) {
      int64_t bytes = 0;
      for (const ValueId root : reads_[op.id]) bytes += footprint_.bytes(root);
      for (const ValueId root : op.results) bytes += footprint_.bytes(root);
      if (CanRunAgain(op) && !costs.remote_cycles_per_byte)
        budget_ = std::max(budget_, bytes);
      if (CanRunAgain(op))
        budget_ = std::max(budget_, footprint_.bytes(op.results[0]));
    }
    for (int64_t i = 0; i < std::ssize(graph.outputs()); ++i) {
      const ValueId output = graph.outputs()[i].value;
      for (const ValueId root : footprint_.roots(output))
        tensors_[root].is_output = true;
      // Running again must not keep an update from overwriting the old value.
      if (i >= carried || output == graph.inputs()[i]) continue;
      for (const ValueId root : footprint_.roots(output)) {
        OpId& end = tensors_[graph.inputs()[i]].overwritten_at;
        end = std::max(end, graph.producer(root).id);
      }
    }
  }

  absl::StatusOr<Evicted> Run() {
    for (const Op& op : graph_.ops()) {
      if (!Footprint::Works(op)) continue;
      now_ = op.id;
      Prepare(op);
      const int64_t outside = live_;
      ABSL_ASSIGN_OR_RETURN(const OpAttrs attrs,
                            WithBodies(op, [&](const Graph& body) {
                              return Enter(op, body, outside);
                            }));
      replay_.Run(op, attrs, op.origin);
      now_ = OpId(op.id.index() + 1);
      Release(op);
      for (const ValueId root : waiting_[op.id]) {
        if (!NextUse(root)) Drop(root);
      }
    }
    ABSL_ASSIGN_OR_RETURN(result_.graph, replay_.Finish());
    return std::move(result_);
  }

 private:
  enum class Place : uint8_t { kNowhere, kTiles, kRemote };
  struct Tensor {
    Place place = Place::kNowhere;
    std::vector<OpId> uses;
    mutable std::optional<double> cycles;  // Of its producer, once asked for.
    // What the dropped tensors that would start from this one cost.
    double burden = 0;
    int locks = 0;
    bool is_output = false;
    OpId overwritten_at;
  };

  absl::StatusOr<Graph> Enter(const Op& op, const Graph& body,
                              int64_t outside) {
    ABSL_ASSIGN_OR_RETURN(
        Evicted inner, Evict(body, CarriedBy(op), budget_ - outside, costs_));
    result_.peak = std::max(result_.peak, outside + inner.peak);
    result_.cycles += inner.cycles * TripsOf(op);
    result_.recomputed_ops += inner.recomputed_ops;
    result_.spilled_bytes += inner.spilled_bytes;
    return std::move(inner.graph);
  }

  std::optional<OpId> NextUse(ValueId root) const {
    const std::vector<OpId>& uses = tensors_[root].uses;
    const auto next = std::ranges::lower_bound(uses, now_);
    return next == uses.end() ? std::nullopt : std::optional(*next);
  }

  double CyclesOf(ValueId root) const {
    std::optional<double>& cycles = tensors_[root].cycles;
    if (!cycles) cycles = costs_.cycles_of(graph_, graph_.producer(root));
    return *cycles;
  }

  bool TakesRoom(ValueId root) const { return footprint_.bytes(root) > 0; }

  double Streaming(ValueId root, double passes) const {
    return passes * (costs_.remote_latency +
                     costs_.remote_cycles_per_byte.value_or(kImpossible) *
                         static_cast<double>(graph_.type(root).packed_bytes()));
  }

  // Brings the op's operands back, locks them, and makes room for its results.
  void Prepare(const Op& op) {
    int64_t needed = 0;
    int64_t streamed = 0;
    for (const ValueId root : reads_[op.id]) ++tensors_[root].locks;
    for (const ValueId root : reads_[op.id]) {
      if (TakesRoom(root) && tensors_[root].place == Place::kNowhere)
        RunAgain(root);
      if (footprint_.is_remote(root) || tensors_[root].place == Place::kRemote)
        streamed += graph_.type(root).packed_bytes();
    }
    // Elementwise ops and products can take a remote operand piece by piece.
    if (op.Is<op::Map>() || IsProduct(op) || CanStreamRows(graph_, op) ||
        !CanRunAgain(op))
      streamed = 0;
    for (const ValueId result : op.results) needed += footprint_.bytes(result);
    if (op.Is<op::Loop>()) {
      // It takes over the room of what an earlier loop carried.
      for (const ValueId root : reads_[op.id]) {
        if (graph_.producer(root).Is<op::Loop>() &&
            footprint_.last_use(root) == op.id)
          Drop(root);
      }
    }
    int64_t inside = 0;
    for (const GraphRef& body : BodiesOf(op.attrs))
      inside = std::max(inside, Footprint(*body, CarriedBy(op)).Peak());
    while (live_ + needed + streamed + inside > budget_ && DropCheapest()) {
    }
    result_.peak = std::max(result_.peak, live_ + needed + streamed);
    for (const ValueId result : op.results) {
      if (TakesRoom(result)) Hold(result);
    }
  }

  void Hold(ValueId root) {
    tensors_[root].place = Place::kTiles;
    live_ += footprint_.bytes(root);
    held_.insert(root);
  }

  void Release(const Op& op) {
    for (const ValueId root : reads_[op.id]) --tensors_[root].locks;
    for (const ValueIds* roots : {&std::as_const(reads_)[op.id], &op.results}) {
      for (const ValueId root : *roots) {
        if (tensors_[root].locks == 0 && !NextUse(root)) Drop(root);
      }
    }
  }

  void RunAgain(ValueId root) {
    const Op& op = graph_.producer(root);
    if (!CanRunAgain(op) || result_.recomputed_ops > 2 * allowance_) {
      // A plan went stale. The first value is still right, and only lives
      // longer.
      return Hold(root);
    }
    Prepare(op);
    replay_.Run(op, op.attrs, Recomputed(op.origin));
    result_.cycles += CyclesOf(root);
    ++result_.recomputed_ops;
    tensors_[root].burden = 0;
    Release(op);
  }

  void Drop(ValueId root) {
    if (held_.erase(root) == 0) return;
    tensors_[root].place = Place::kNowhere;
    live_ -= footprint_.bytes(root);
  }

  // What it would take to compute `root` again at `when`. `starts` gets the
  // tensors that this would start from.
  double Recomputing(ValueId root, OpId when,
                     std::vector<ValueId>& starts) const {
    double cycles = 0;
    std::vector<ValueId> chain = {root};
    for (size_t next = 0; next < chain.size(); ++next) {
      const Op& op = graph_.producer(chain[next]);
      if (!CanRunAgain(op) || chain.size() > kMaxChain ||
          tensors_[chain[next]].is_output)
        return kImpossible;
      cycles += CyclesOf(chain[next]);
      for (const ValueId read : reads_[op.id]) {
        const Tensor& tensor = tensors_[read];
        const Op& producer = graph_.producer(read);
        const ValueId lasting =
            producer.Is<op::Remote>() ? producer.operands[0] : read;
        if (const OpId end = tensors_[lasting].overwritten_at;
            end.valid() && end < when)
          return kImpossible;
        if (footprint_.is_remote(read) || tensor.place == Place::kRemote) {
          cycles += Streaming(read, 1);
        } else if (!TakesRoom(read)) {
          continue;
        } else if (tensor.place == Place::kTiles &&
                   (tensor.uses.back() >= when || IsSmall(read))) {
          starts.push_back(read);
        } else if (std::ranges::find(chain, read) == chain.end()) {
          chain.push_back(read);
        }
      }
    }
    // The code for it takes back some of the room.
    const auto code =
        static_cast<double>(std::ssize(chain) * costs_.bytes_per_op);
    const double kept =
        1 - 2 * code / static_cast<double>(footprint_.bytes(root));
    return kept > 0 ? cycles / kept : kImpossible;
  }

  bool IsSmall(ValueId root) const {
    return footprint_.bytes(root) <= budget_ / kSmallShare;
  }

  // All that are held or, of very many, a sample that differs from call to
  // call.
  std::vector<ValueId> Candidates() {
    if (std::ssize(held_) <= 2 * kSample) return {held_.begin(), held_.end()};
    const int64_t first = held_.begin()->index();
    const int64_t stride = (held_.rbegin()->index() - first) / kSample;
    std::vector<ValueId> sample;
    for (int64_t i = 0, at = first + ++samples_ % stride; i < kSample;
         ++i, at += stride)
      sample.push_back(*held_.lower_bound(ValueId(at)));
    return sample;
  }

  bool DropCheapest() {
    ValueId best;
    double best_score = kImpossible;
    bool spills = false;
    std::vector<ValueId> starts;
    for (const ValueId root : Candidates()) {
      const Tensor& tensor = tensors_[root];
      const std::optional<OpId> next = NextUse(root);
      if (tensor.locks > 0 || tensor.is_output || !next || IsSmall(root))
        continue;
      const auto reads = static_cast<double>(
          tensor.uses.end() - std::ranges::lower_bound(tensor.uses, now_));
      const double spilling =
          result_.spilled_bytes + footprint_.bytes(root) <= costs_.remote_bytes
              ? Streaming(root, 1 + reads)
              : kImpossible;
      const double recomputing =
          result_.recomputed_ops < allowance_
              ? Recomputing(root, *next, starts) + tensor.burden
              : kImpossible;
      const double score =
          std::min(spilling, recomputing) /
          static_cast<double>(footprint_.bytes(root)) /
          static_cast<double>(1 + next->index() - now_.index());
      if (score < best_score)
        std::tie(best, best_score, spills) =
            std::tuple(root, score, spilling < recomputing);
    }
    if (!best.valid()) return false;
    Drop(best);
    if (spills) {
      replay_.MoveToRemote(best);
      tensors_[best].place = Place::kRemote;
      result_.spilled_bytes += footprint_.bytes(best);
      result_.cycles += Streaming(best, 2);
      return true;
    }
    starts.clear();
    const OpId when = NextUse(best).value_or(now_);
    const double cycles =
        Recomputing(best, when, starts) + tensors_[best].burden;
    for (const ValueId start : starts) {
      // They must last until then.
      std::vector<OpId>& uses = tensors_[start].uses;
      uses.insert(std::ranges::upper_bound(uses, when), when);
      waiting_[when].push_back(start);
      tensors_[start].burden += cycles;
    }
    return true;
  }

  const Graph& graph_;
  Footprint footprint_;
  int64_t budget_;
  const EvictionCosts& costs_;
  Replay replay_;
  IdVector<ValueId, Tensor> tensors_;
  IdVector<OpId, ValueIds> reads_;
  // For each op, the tensors that are kept to recompute its operands from.
  IdVector<OpId, std::vector<ValueId>> waiting_{graph_.ops().size()};
  std::set<ValueId> held_;
  int64_t live_ = 0;
  int64_t allowance_ = 0;
  int64_t samples_ = 0;
  OpId now_;
  Evicted result_;
};

}  // namespace

bool CanRunAgain(const Op& op) {
  return op.Is<op::Map>() || IsProduct(op) || op.Is<op::Reduce>() ||
         op.Is<op::Window>() || op.Is<op::Scan>() || op.Is<op::Iota>() ||
         op.Is<op::Gather>() || op.Is<op::Unpack>() || op.Is<op::Custom>();
}

Origin Recomputed(Origin origin) {
  if (!std::exchange(origin.is_recomputed, true))
    origin.op_type += "Recomputed";
  return origin;
}

absl::StatusOr<Evicted> Evict(const Graph& graph, int64_t carried,
                              int64_t budget, const EvictionCosts& costs) {
  return Walk(graph, carried, budget, costs).Run();
}

}  // namespace tilewright
