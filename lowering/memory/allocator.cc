#include "lowering/memory/allocator.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "support/arithmetic.h"

namespace tilewright {

Allocator::Allocator(absl::Span<const Lifetime> lifetimes)
    : conflicts_(lifetimes.size()) {
  std::vector<int32_t> by_birth(lifetimes.size());
  std::iota(by_birth.begin(), by_birth.end(), 0);
  std::ranges::stable_sort(by_birth, {},
                           [&](int32_t i) { return lifetimes[i].first; });
  std::vector<int32_t> live;
  for (const int32_t born : by_birth) {
    std::erase_if(live, [&](int32_t i) {
      return lifetimes[i].last < lifetimes[born].first;
    });
    for (const int32_t other : live) {
      conflicts_[std::max(born, other)].push_back(std::min(born, other));
    }
    live.push_back(born);
  }
}

std::vector<int64_t> Allocator::Place(
    absl::Span<const Request> requests) const {
  using Extent = std::pair<int64_t, int64_t>;
  std::vector<Extent> placed(conflicts_.size());
  std::vector<Extent> taken;
  std::vector<int64_t> addresses;
  addresses.reserve(requests.size());
  for (const auto [buffer, bytes] : requests) {
    taken.clear();
    for (const int32_t other : conflicts_[buffer]) {
      if (placed[other].second > 0) taken.push_back(placed[other]);
    }
    std::ranges::sort(taken);
    int64_t address = 0;
    for (const auto& [begin, end] : taken) {
      if (address + bytes <= begin) break;
      address = std::max(address, end);
    }
    placed[buffer] = {address, address + RoundUp(bytes, kAlignment)};
    addresses.push_back(address);
  }
  return addresses;
}

}  // namespace tilewright
