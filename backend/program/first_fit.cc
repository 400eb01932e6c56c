#include "backend/program/first_fit.h"

#include <algorithm>
#include <bit>
#include <numeric>
#include <utility>

#include "absl/container/btree_map.h"
#include "support/arithmetic.h"

namespace tilewright {
namespace {

// The addresses that are taken, over the steps. It is a segment tree, so that a
// buffer need not be held against each of the thousands that are live with it.
class Occupancy {
 public:
  explicit Occupancy(int64_t steps)
      : leaves_(std::bit_ceil<uint64_t>(steps)), nodes_(2 * leaves_) {}

  // Takes the lowest addresses that are free throughout a lifetime.
  int64_t Take(Lifetime life, int64_t bytes) {
    within_.clear();
    across_.clear();
    Find(life, 1, 0, leaves_);
    int64_t address = 0;
    for (int64_t tried = -1; std::exchange(tried, address) != address;) {
      for (const Node* node : within_)
        address = FirstGap(node->at_times, address, bytes);
      for (const Node* node : across_)
        address = FirstGap(node->always, address, bytes);
    }
    for (Node* node : within_) Join(node->always, address, address + bytes);
    for (const auto* nodes : {&within_, &across_}) {
      for (Node* node : *nodes) Join(node->at_times, address, address + bytes);
    }
    return address;
  }

 private:
  // From each range's end to its beginning. No two touch.
  using Ranges = absl::btree_map<int64_t, int64_t>;
  struct Node {
    Ranges always;
    Ranges at_times;
  };

  void Find(Lifetime life, int64_t node, int64_t begin, int64_t end) {
    if (life.last < begin || life.first >= end) return;
    if (life.first <= begin && life.last >= end - 1)
      return within_.push_back(&nodes_[node]);
    across_.push_back(&nodes_[node]);
    Find(life, 2 * node, begin, (begin + end) / 2);
    Find(life, 2 * node + 1, (begin + end) / 2, end);
  }

  static int64_t FirstGap(const Ranges& taken, int64_t address, int64_t bytes) {
    for (auto next = taken.upper_bound(address);
         next != taken.end() && next->second < address + bytes; ++next)
      address = next->first;
    return address;
  }

  static void Join(Ranges& taken, int64_t begin, int64_t end) {
    auto next = taken.lower_bound(begin);
    if (next != taken.end() && next->second <= begin && next->first >= end)
      return;
    for (; next != taken.end() && next->second <= end;
         next = taken.erase(next)) {
      begin = std::min(begin, next->second);
      end = std::max(end, next->first);
    }
    taken.emplace_hint(next, end, begin);
  }

  int64_t leaves_;
  std::vector<Node> nodes_;
  // The nodes whose steps a lifetime has all of, and those above them.
  std::vector<Node*> within_;
  std::vector<Node*> across_;
};

}  // namespace

std::vector<int64_t> FirstFit(absl::Span<const SpaceRequest> requests,
                              int64_t alignment) {
  std::vector<size_t> by_size(requests.size());
  std::iota(by_size.begin(), by_size.end(), 0);
  std::ranges::stable_sort(by_size, std::greater(),
                           [&](size_t i) { return requests[i].bytes; });
  int64_t steps = 1;
  for (const auto& [life, bytes] : requests)
    steps = std::max(steps, life.last + 1);
  Occupancy occupancy(steps);
  std::vector<int64_t> addresses(requests.size());
  for (const size_t i : by_size) {
    addresses[i] = occupancy.Take(
        requests[i].lifetime,
        RoundUp(std::max<int64_t>(requests[i].bytes, 1), alignment));
  }
  return addresses;
}

}  // namespace tilewright
