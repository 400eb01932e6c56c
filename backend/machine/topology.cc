#include "backend/machine/topology.h"

#include <algorithm>
#include <utility>

#include "backend/grid.h"
#include "support/arithmetic.h"

namespace tilewright {

Topology::Topology(const Target& target, int64_t chips)
    : kind_(target.link_topology() == "mesh"     ? Kind::kMesh
            : target.link_topology() == "torus"  ? Kind::kTorus
            : target.link_topology() == "switch" ? Kind::kSwitch
                                                 : Kind::kRing),
      columns_(chips) {
  if (kind_ != Kind::kMesh && kind_ != Kind::kTorus) return;
  columns_ = NearlySquareColumns(chips);
  rows_ = CeilDiv(chips, columns_);
}

std::vector<int64_t> Topology::Route(int64_t from, int64_t to) const {
  std::vector<int64_t> links;
  if (from == to) return links;
  if (kind_ == Kind::kSwitch) return {from * kPorts, to * kPorts + 1};
  if (kind_ == Kind::kRing) {
    const int64_t ahead = (to - from + columns_) % columns_;
    // Opposite chips take turns in going each way.
    const bool forwards = 2 * ahead < columns_ + from % 2;
    for (int64_t at = from; at != to;
         at = (at + (forwards ? 1 : columns_ - 1)) % columns_)
      links.push_back(at * kPorts + (forwards ? 0 : 1));
    return links;
  }
  auto place = [&](int64_t chip) {
    const int64_t row = chip / columns_;
    return std::pair(
        row, row % 2 == 0 ? chip % columns_ : columns_ - 1 - chip % columns_);
  };
  auto [row, column] = place(from);
  const auto [last_row, last_column] = place(to);
  auto is_forwards = [&](int64_t at, int64_t last, int64_t size) {
    const bool wraps = kind_ == Kind::kTorus && 2 * std::abs(last - at) > size;
    return (at < last) != wraps;
  };
  for (const bool on = is_forwards(column, last_column, columns_);
       column != last_column;
       column = (column + (on ? 1 : columns_ - 1)) % columns_)
    links.push_back((row * columns_ + column) * kPorts + (on ? 0 : 1));
  for (const bool on = is_forwards(row, last_row, rows_); row != last_row;
       row = (row + (on ? 1 : rows_ - 1)) % rows_)
    links.push_back((row * columns_ + column) * kPorts + (on ? 2 : 3));
  return links;
}

LinkLoad Topology::LoadOf(absl::Span<const Flow> flows) const {
  LinkLoad load;
  std::vector<int64_t> messages(link_count());
  std::vector<const Flow*> last_carried(link_count());
  for (const Flow& flow : flows) {
    for (const int64_t to : flow.to) {
      const std::vector<int64_t> route = Route(flow.from, to);
      load.hops = std::max(load.hops, std::ssize(route));
      for (const int64_t link : route) {
        if (std::exchange(last_carried[link], &flow) != &flow ||
            !flow.is_multicast)
          ++messages[link];
      }
    }
  }
  if (kind_ == Kind::kSwitch) load.hops /= 2;
  for (int64_t link = 0; link < link_count(); ++link) {
    if (messages[link] == 0) continue;
    load.links.push_back({link, messages[link]});
    load.most_messages = std::max(load.most_messages, messages[link]);
  }
  return load;
}

}  // namespace tilewright
