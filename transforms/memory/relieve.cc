#include "transforms/memory/relieve.h"

#include <algorithm>
#include <utility>

#include "ir/footprint.h"
#include "support/interrupt.h"
#include "transforms/memory/stream.h"

namespace tilewright {

absl::StatusOr<Relieved> Relieve(const Graph& graph, int64_t limit,
                                 const EvictionCosts& costs, bool takes_first) {
  const std::vector<Streamable> tensors = costs.remote_cycles_per_byte
                                              ? FindStreamable(graph)
                                              : std::vector<Streamable>();
  // Streams the cheapest tensors that free `bytes`, and evicts for the rest.
  auto attempt = [&](int64_t bytes) -> absl::StatusOr<Relieved> {
    ABSL_RETURN_IF_ERROR(CheckInterrupt());
    Relieved result;
    double traffic = 0;
    std::vector<Streamable> chosen;
    std::vector<bool> is_chosen(tensors.size());
    // A tensor far larger than what is missing waits for the second round.
    for (const bool takes_any : {false, true}) {
      for (size_t i = 0; i < tensors.size() && result.streamed_bytes < bytes;
           ++i) {
        const Streamable& one = tensors[i];
        if (is_chosen[i] ||
            result.streamed_bytes + one.bytes > costs.remote_bytes ||
            (!takes_any && one.bytes > 2 * (bytes - result.streamed_bytes) &&
             one.traffic * 8 > traffic))
          continue;
        is_chosen[i] = true;
        chosen.push_back(one);
        result.streamed_bytes += one.bytes;
        traffic += one.traffic;
      }
    }
    result.streamed_tensors = std::ssize(chosen);
    ABSL_ASSIGN_OR_RETURN(const Graph streamed, StreamTensors(graph, chosen));
    const int64_t lasting = LastingBytes(streamed);
    EvictionCosts rest = costs;
    rest.remote_bytes -= result.streamed_bytes;
    // Running ops again takes code, which leaves less room, and so more to run.
    int64_t code = 0;
    for (int round = 0; round < 3; ++round) {
      ABSL_ASSIGN_OR_RETURN(
          static_cast<Evicted&>(result),
          Evict(streamed, graph.state_count(), limit - lasting - code, rest));
      const int64_t needed = result.recomputed_ops * costs.bytes_per_op;
      result.peak += lasting + needed;
      if (needed <= code) break;
      code = needed + needed / 4;
    }
    result.cycles += traffic * costs.remote_cycles_per_byte.value_or(0) +
                     static_cast<double>(chosen.size()) * costs.remote_latency;
    return result;
  };
  auto rank = [&](const Relieved& one) {
    return std::pair(std::max(one.peak, limit), one.cycles);
  };

  // Less streaming can't fit, and more than leaves room for every activation
  // gains nothing.
  const int64_t lasting = LastingBytes(graph);
  int64_t all = 0;
  for (const Streamable& one : tensors) all += one.bytes;
  int64_t low = std::clamp<int64_t>(lasting - limit, 0, all);
  int64_t high = std::clamp<int64_t>(
      lasting + Footprint(graph, graph.state_count()).Peak() - limit, low, all);
  ABSL_ASSIGN_OR_RETURN(Relieved best, attempt(high));
  if (best.peak > limit && high < all) {
    ABSL_ASSIGN_OR_RETURN(best, attempt(high = all));
  }
  if (takes_first) return best;
  // Each round tries a few amounts, and narrows the range around the best.
  constexpr int64_t kAmounts = 4;
  int64_t best_bytes = high;
  const int64_t close_enough =
      std::max(kAmounts, std::max(limit, high - low) / 48);
  for (int round = 0; high - low >= (round == 0 ? kAmounts : close_enough);
       ++round) {
    const int64_t step = (high - low) / kAmounts;
    const int64_t known = best_bytes;
    for (int64_t bytes = low; bytes < high - step / 2; bytes += step) {
      if (bytes == known || (round > 0 && bytes == low)) continue;
      ABSL_ASSIGN_OR_RETURN(Relieved next, attempt(bytes));
      if (rank(next) >= rank(best)) continue;
      best = std::move(next);
      best_bytes = bytes;
    }
    low = std::max(low, best_bytes - step);
    high = std::min(high, best_bytes + step);
  }
  return best;
}

}  // namespace tilewright
