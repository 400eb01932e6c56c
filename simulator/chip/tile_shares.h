// Hands a step's tiles out to threads, a run at a time.

#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <vector>

#include "simulator/chip/placement.h"

namespace tilewright {

// Each thread starts on a range of its own, so that from step to step it mostly
// finds the same tiles in its cache. Then it helps the others.
class TileShares {
 public:
  TileShares(int64_t begin, int64_t end, int64_t most_threads)
      : shares_(std::clamp<int64_t>((end - begin) / kMinRun, 1, most_threads)),
        run_(std::max(kMinRun, (end - begin) / (kRunsPerThread * threads()))) {
    for (int64_t i = 0; i < threads(); ++i) {
      shares_[i].next = begin + (end - begin) * i / threads();
      shares_[i].end = begin + (end - begin) * (i + 1) / threads();
    }
  }

  int64_t threads() const { return std::ssize(shares_); }

  // Calls visit(first, end) for runs of tiles, until none is left or it returns
  // false.
  template <typename Visitor>
  void ForEachRun(int64_t thread, Visitor visit) {
    for (int64_t i = 0; i < threads(); ++i) {
      Share& share = shares_[(thread + i) % threads()];
      while (share.next.load(std::memory_order_relaxed) < share.end) {
        const int64_t first = share.next.fetch_add(run_);
        if (!visit(first, std::min(first + run_, share.end))) return;
      }
    }
  }

 private:
  // Enough runs to balance the threads, and each long enough to be worth
  // handing over.
  static constexpr int64_t kRunsPerThread = 12;
  static constexpr int64_t kMinRun = 8;

  struct alignas(2 * kCacheLine) Share {
    std::atomic<int64_t> next;
    int64_t end = 0;
  };

  std::vector<Share> shares_;
  int64_t run_;
};

}  // namespace tilewright
