#include "lowering/memory/allocator.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <optional>

namespace tilewright {

Allocator::Allocator(absl::Span<const Request> requests) {
  const std::vector<int64_t> addresses = FirstFit(requests, kAlignment);
  std::vector<size_t> order(requests.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](size_t i) { return addresses[i]; });
  // From each step until the next entry's, the highest buffer so far.
  std::map<int64_t, std::optional<size_t>> skyline = {{-1, std::nullopt}};
  auto cut_at = [&](int64_t step) {
    return skyline.emplace(step, std::prev(skyline.upper_bound(step))->second)
        .first;
  };
  for (const size_t buffer : order) {
    Stacked& stacked = from_bottom_.emplace_back(buffer);
    const auto [first, last] = requests[buffer].lifetime;
    if (last < first) continue;
    const auto begin = cut_at(first);
    const auto end = cut_at(last + 1);
    for (auto below = begin; below != end; ++below) {
      if (const std::optional<size_t> other = below->second)
        stacked.rests_on.push_back(*other);
    }
    skyline.erase(std::next(begin), end);
    begin->second = buffer;
  }
}

void Allocator::Place(absl::Span<ByTile> buffers) const {
  for (const auto& [buffer, rests_on] : from_bottom_) {
    ByTile below = {};
    for (const size_t other : rests_on) {
      for (size_t i = 0; i < below.size(); ++i)
        below[i] = std::max(below[i], buffers[other][i]);
    }
    for (size_t i = 0; i < below.size(); ++i)
      buffers[buffer][i] += (below[i] + kAlignment - 1) & -kAlignment;
  }
}

}  // namespace tilewright
