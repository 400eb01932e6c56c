#include "backend/machine/network_load.h"

#include <algorithm>
#include <cmath>

namespace tilewright {
namespace {

// The hops from `from` to `to`, one way around a ring.
int64_t Ahead(int64_t from, int64_t to, int64_t size) {
  return to >= from ? to - from : to - from + size;
}

}  // namespace

NetworkLoad::NetworkLoad(const Target& target, const Grid& grid)
    : network_(target.network()),
      machine_(target),
      grid_(grid),
      is_torus_(IsTorus(target)),
      cycles_per_byte_(machine_.WithGaps(
          1 / static_cast<double>(target.exchange_bytes_per_cycle()))) {}

double NetworkLoad::PacketsOf(double bytes) const {
  return std::ceil(bytes / static_cast<double>(network_.packet_bytes()));
}

// Of one message. Each packet has a header, which takes a cycle.
double NetworkLoad::WireCycles(double bytes) const {
  return bytes * cycles_per_byte_ + PacketsOf(bytes);
}

void NetworkLoad::AddBox(Field& field, Span xs, Span ys, double cycles) const {
  if (xs.size <= 0 || ys.size <= 0) return;
  if (const int64_t over = xs.first + xs.size - grid_.width; over > 0) {
    AddBox(field, {0, over}, ys, cycles);
    xs.size -= over;
  }
  if (const int64_t over = ys.first + ys.size - grid_.height; over > 0) {
    AddBox(field, xs, {0, over}, cycles);
    ys.size -= over;
  }
  const int64_t row = grid_.width + 1;
  if (field.empty()) field.resize(row * (grid_.height + 1));
  double* corner = &field[ys.first * row + xs.first];
  corner[0] += cycles;
  corner[xs.size] -= cycles;
  corner[ys.size * row] -= cycles;
  corner[ys.size * row + xs.size] += cycles;
}

void NetworkLoad::AddAt(Field& field, Place place, double cycles) const {
  AddBox(field, {place.x}, {place.y}, cycles);
}

// Turns the differences into sums, and returns the largest.
double NetworkLoad::SumUp(Field& field) const {
  if (field.empty()) return 0;
  const int64_t row = grid_.width + 1;
  for (int64_t y = 0; y < grid_.height; ++y) {
    double so_far = 0;
    for (int64_t at = y * row; at < y * row + grid_.width; ++at) {
      so_far += field[at];
      field[at] = so_far + (y > 0 ? field[at - row] : 0);
    }
    field[y * row + grid_.width] = 0;
  }
  field.resize(grid_.height * row);
  return std::ranges::max(field);
}

// Loads the links along one axis that lead from `from` to all of `to`, in each
// of the lines `across`.
void NetworkLoad::AddLeg(bool is_vertical, int plane, int64_t from, Span to,
                         Span across, double cycles) {
  const int64_t size = is_vertical ? grid_.height : grid_.width;
  const int64_t last = to.first + to.size - 1;
  int64_t forwards = last - from;
  int64_t backwards = from - to.first;
  if (is_torus_) {
    // To reach those behind it, a sender goes all the way around.
    forwards =
        backwards > 0 && forwards >= 0 ? size - 1 : Ahead(from, last, size);
    backwards =
        last > from && backwards >= 0 ? size - 1 : Ahead(to.first, from, size);
    (plane == 0 ? backwards : forwards) = 0;
  }
  auto add = [&](Direction direction, Span along) {
    AddBox(links_[direction], is_vertical ? across : along,
           is_vertical ? along : across, cycles);
  };
  add(is_vertical ? kDown : kRight, {from, forwards});
  add(is_vertical ? kUp : kLeft,
      {(from - backwards + 1 + size) % size, backwards});
}

void NetworkLoad::AddRoute(Place from, Place first, Place last, int plane,
                           double cycles) {
  const Span xs{first.x, last.x - first.x + 1};
  const Span ys{first.y, last.y - first.y + 1};
  AddLeg(/*is_vertical=*/false, plane, from.x, xs,
         plane == 0 ? Span{from.y} : ys, cycles);
  AddLeg(/*is_vertical=*/true, plane, from.y, ys,
         plane == 0 ? xs : Span{from.x}, cycles);
  const int64_t across = std::max(from.x - first.x, last.x - from.x);
  const int64_t down = std::max(from.y - first.y, last.y - from.y);
  // On a torus, the reply goes on around the ring.
  hops_ = std::max(hops_, is_torus_ ? (across > 0 ? grid_.width : 0) +
                                          (down > 0 ? grid_.height : 0)
                                    : 2 * (across + down));
}

int64_t NetworkLoad::HopsOf(Place from, Place to, int plane) const {
  if (plane == 1) std::swap(from, to);
  return Ahead(from.x, to.x, grid_.width) + Ahead(from.y, to.y, grid_.height);
}

void NetworkLoad::Add(const Unicast& message) {
  const Place from = message.from.place;
  const Place to = message.to.place;
  const int index =
      !is_torus_ ? 0
                 : message.plane.value_or(
                       HopsOf(from, to, 1) < HopsOf(from, to, 0) ? 1 : 0);
  Plane& plane = planes_[index];
  const double bytes = message.count * message.bytes;
  const double wire = message.count * WireCycles(message.bytes);
  AddRoute(from, to, to, index, wire);
  for (const int way : {0, 1}) {
    const auto& [place, is_channel] = way == 0 ? message.from : message.to;
    if (!is_channel) {
      AddAt(way == 0 ? plane.sent : plane.received, place, wire);
      continue;
    }
    Channel& channel = channels_[grid_.RouterAt(place)];
    channel.wire[index][way] += wire;
    channel.bytes += bytes;
  }
  (message.is_read ? plane.read : plane.written) += wire;
  if (!message.is_read) ++plane.writes;
  const double issue =
      message.count * static_cast<double>(network_.issue_cycles());
  AddAt(plane.issuing, message.is_read ? to : from,
        message.is_read ? issue : std::max(issue, wire));
}

void NetworkLoad::Add(const Multicast& message) {
  const auto& [from, first, last, receivers, bytes, count, is_linked, asked] =
      message;
  const int index = is_torus_ ? asked.value_or(PlaneOf(first, last)) : 0;
  Plane& plane = planes_[index];
  const double wire = count * WireCycles(bytes);
  AddRoute(from, first, last, index, wire);
  AddAt(plane.sent, from, wire);
  plane.written += wire;
  ++plane.writes;
  AddBox(plane.received, {first.x, last.x - first.x + 1},
         {first.y, last.y - first.y + 1}, wire);
  // Each receiver acknowledges each packet, which takes the sender a cycle.
  const auto acknowledging = static_cast<double>(receivers);
  const auto reserving = static_cast<double>(
      2 * network_.hop_cycles() * (last.x - first.x + last.y - first.y));
  const double packets = count * PacketsOf(bytes);
  const double issue = count * static_cast<double>(network_.issue_cycles());
  AddAt(plane.issuing, from,
        is_linked ? reserving + std::max(issue, wire + packets * acknowledging)
                  : std::max(issue, wire + packets * std::max(reserving,
                                                              acknowledging)));
}

void NetworkLoad::Occupy(Place tile, int plane, double bytes) {
  AddAt(planes_[plane].issuing, tile, WireCycles(bytes));
}

// A tile's writes leave in order, so one that must wait holds up those to other
// places. That can't happen to a tile with one place to write to, nor to reads,
// which are asked for only as fast as they arrive. `sent` must be summed up.
double NetworkLoad::BlockedShare(const Plane& plane) const {
  if (plane.written == 0) return 0;
  const double noise = plane.written * 1e-9;
  const auto senders = static_cast<double>(std::ranges::count_if(
      plane.sent, [&](double cycles) { return cycles > noise; }));
  return plane.written / (plane.written + plane.read) *
         std::max(0.0, 1 - senders / plane.writes);
}

NetworkLoad::Total NetworkLoad::Finish() && {
  Total total{.hops = hops_};
  std::array<double, kDirections> fullest{};
  total.links.resize(kDirections * grid_.width * grid_.height);
  for (int direction = 0; direction < kDirections; ++direction) {
    Field& field = links_[direction];
    fullest[direction] = SumUp(field);
    for (int64_t y = 0; y < grid_.height && !field.empty(); ++y) {
      for (int64_t x = 0; x < grid_.width; ++x) {
        total.links[grid_.RouterAt({x, y}) * kDirections + direction] =
            static_cast<float>(std::max(0.0, field[y * (grid_.width + 1) + x]));
      }
    }
  }
  if (!is_torus_) {
    fullest = {std::max(fullest[kRight], fullest[kLeft]), 0,
               std::max(fullest[kDown], fullest[kUp]), 0};
  }
  const auto count = static_cast<double>(grid_.channels.size());
  for (const int index : {0, 1}) {
    Plane& plane = planes_[index];
    double port = std::max(SumUp(plane.sent), SumUp(plane.received));
    for (const auto& [router, channel] : channels_) {
      port = std::max(port, std::ranges::max(channel.wire[index]));
      const auto sharers = std::ranges::count(
          grid_.channels, router, [&](Place at) { return grid_.RouterAt(at); });
      total.cycles = std::max(
          total.cycles, machine_.RemoteCycles(channel.bytes) * count /
                            static_cast<double>(std::max<int64_t>(sharers, 1)));
    }
    // What a link has above the busiest port must queue. Blocked packets wait
    // in both legs of their route, and in the second also hold up the first.
    const double first =
        std::max(0.0, fullest[index == 0 ? kRight : kUp] - port);
    const double second =
        std::max(0.0, fullest[index == 0 ? kDown : kLeft] - port);
    total.cycles =
        std::max({total.cycles, SumUp(plane.issuing),
                  port + std::lerp(std::max(first, second),
                                   first + network_.blocking() * second,
                                   BlockedShare(plane))});
  }
  return total;
}

}  // namespace tilewright
