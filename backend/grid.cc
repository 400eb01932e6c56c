#include "backend/grid.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "support/arithmetic.h"

namespace tilewright {
namespace {

// The first `count` positions that are no gap. Sets `side` to cover both.
std::vector<int64_t> Positions(
    int64_t count, const google::protobuf::RepeatedField<int64_t>& listed,
    int64_t& side) {
  const std::set<int64_t> gaps(listed.begin(), listed.end());
  std::vector<int64_t> positions;
  for (side = 0; std::ssize(positions) < count; ++side) {
    if (!gaps.contains(side)) positions.push_back(side);
  }
  if (!gaps.empty()) side = std::max(side, *gaps.rbegin() + 1);
  return positions;
}

int64_t ChannelCount(const Target& target, int64_t height) {
  if (target.memory().has_channel_count())
    return target.memory().channel_count();
  // Twice what the links need leaves them room for other traffic.
  const double links = target.remote_bytes_per_second() / target.clock_hz() /
                       static_cast<double>(target.exchange_bytes_per_cycle());
  return std::clamp<int64_t>(std::llround(std::ceil(2 * links)), 1,
                             std::min(2 * height, kMaxChannels));
}

}  // namespace

bool HasGrid(const Target& target) {
  return target.has_network() && target.network().kind() != "crossbar";
}

bool IsTorus(const Target& target) {
  return target.network().kind() == "torus";
}

int64_t NearlySquareColumns(int64_t count) {
  const auto side = static_cast<int64_t>(std::ceil(std::sqrt(count)));
  for (int64_t columns = side; columns <= 2 * side; ++columns) {
    if (count % columns == 0) return columns;
  }
  return side;
}

int64_t TileColumns(const Target& target) {
  return target.network().has_columns()
             ? std::min(target.network().columns(), target.tiles())
             : NearlySquareColumns(target.tiles());
}

Grid::Grid(const Target& target) {
  tile_xs =
      Positions(TileColumns(target), target.network().gap_columns(), width);
  tile_ys = Positions(CeilDiv(target.tiles(), columns()),
                      target.network().gap_rows(), height);
  for (const Target::Memory::Channel& channel : target.memory().channels())
    channels.push_back({channel.x(), channel.y()});
  if (!channels.empty()) return;
  const int64_t count = ChannelCount(target, height);
  for (int64_t i = 0; i < count; ++i)
    channels.push_back(
        {i % 2 == 0 ? 0 : width - 1, (2 * i + 1) * height / (2 * count)});
}

}  // namespace tilewright
