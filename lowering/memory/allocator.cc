#include "lowering/memory/allocator.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <optional>
#include <utility>

#include "support/arithmetic.h"

namespace tilewright {
namespace {

std::vector<size_t> Positions(size_t count) {
  std::vector<size_t> positions(count);
  std::iota(positions.begin(), positions.end(), 0);
  return positions;
}

std::vector<int64_t> Pack(absl::Span<const Allocator::Request> requests) {
  std::vector<size_t> by_size = Positions(requests.size());
  std::ranges::stable_sort(by_size, std::greater(),
                           [&](size_t i) { return requests[i].bytes; });
  // For each buffer, those that are live with it and are packed before it.
  std::vector<std::vector<uint32_t>> conflicts(requests.size());
  std::vector<size_t> by_birth = Positions(requests.size());
  auto life = [&](size_t rank) { return requests[by_size[rank]].lifetime; };
  std::ranges::stable_sort(by_birth, {},
                           [&](size_t rank) { return life(rank).first; });
  std::vector<size_t> live;
  for (const size_t born : by_birth) {
    std::erase_if(
        live, [&](size_t rank) { return life(rank).last < life(born).first; });
    for (const size_t other : live)
      conflicts[std::max(born, other)].push_back(std::min(born, other));
    live.push_back(born);
  }

  using Extent = std::pair<int64_t, int64_t>;
  std::vector<Extent> placed;
  std::vector<Extent> taken;
  std::vector<int64_t> addresses(requests.size());
  for (size_t rank = 0; rank < by_size.size(); ++rank) {
    taken.clear();
    for (const uint32_t other : conflicts[rank]) taken.push_back(placed[other]);
    std::ranges::sort(taken);
    const int64_t bytes = RoundUp(
        std::max<int64_t>(requests[by_size[rank]].bytes, 1), kAlignment);
    int64_t& address = addresses[by_size[rank]];
    for (const auto& [begin, end] : taken) {
      if (address + bytes <= begin) break;
      address = std::max(address, end);
    }
    placed.emplace_back(address, address + bytes);
  }
  return addresses;
}

}  // namespace

Allocator::Allocator(absl::Span<const Request> requests) {
  const std::vector<int64_t> addresses = Pack(requests);
  std::vector<size_t> order = Positions(requests.size());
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

std::vector<Allocator::ByTile> Allocator::Place(
    absl::Span<const ByTile> bytes) const {
  std::vector<ByTile> addresses(bytes.size());
  for (const auto& [buffer, rests_on] : from_bottom_) {
    ByTile top = {};
    for (const size_t other : rests_on) {
      for (size_t i = 0; i < top.size(); ++i)
        top[i] = std::max(top[i], addresses[other][i] + bytes[other][i]);
    }
    for (size_t i = 0; i < top.size(); ++i)
      addresses[buffer][i] = (top[i] + kAlignment - 1) & -kAlignment;
  }
  return addresses;
}

}  // namespace tilewright
