// How long messages that are sent at once take on a mesh or a torus. Each is
// routed, and its cycles are added to every link and port on its way. The
// fullest of those then decides, so no flit is simulated.
//
// A mesh routes along the row, and then along the column. A torus is two
// one-way "planes": plane 0 goes right and then down, and plane 1 up and then
// left. Each tile has a port to each.

#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <vector>

#include "backend/grid.h"
#include "backend/machine/machine_model.h"

namespace tilewright {

// A router's four outgoing links, in the order that lists of them have.
enum Direction : uint8_t { kRight, kLeft, kDown, kUp, kDirections };

struct Endpoint {
  Place place;
  bool is_channel = false;  // Or else it is a tile.
};

struct Unicast {
  Endpoint from;
  Endpoint to;
  double bytes = 0;  // Of each of `count` messages.
  double count = 1;
  bool is_read = false;      // Whether the receiver issues them.
  std::optional<int> plane;  // By default, the one with fewer hops.
};

// To all tiles in the rectangle with the corners `first` and `last`.
struct Multicast {
  Place from;
  Place first;
  Place last;
  int64_t receivers = 1;
  double bytes = 0;
  double count = 1;
  // A multicast reserves its path. Linked packets all use one reservation.
  bool is_linked = true;
  std::optional<int> plane;  // By default, that of PlaneOf.
};

class NetworkLoad {
 public:
  // The target and its grid must outlive this.
  NetworkLoad(const Target& target, const Grid& grid);

  void Add(const Unicast& message);
  void Add(const Multicast& message);
  // Keeps a tile's port busy with bytes that take no route: those of the host
  // or another chip, or those that it must read before it can pass them on.
  void Occupy(Place tile, int plane, double bytes);

  // Multicasts along a row get a plane to themselves.
  int PlaneOf(Place first, Place last) const {
    return is_torus_ && first.y == last.y ? 1 : 0;
  }

  struct Total {
    double cycles = 0;  // Without the latency.
    int64_t hops = 0;   // Of the longest route, there and back.
    // The cycles for which each link is busy, by router and then by Direction.
    std::vector<float> links;
  };
  Total Finish() &&;

 private:
  // `size` positions from `first` on, which may wrap around.
  struct Span {
    int64_t first = 0;
    int64_t size = 1;
  };
  // Sums for each router, kept as differences so that a box adds in one go.
  using Field = std::vector<double>;
  struct Plane {
    Field sent;  // These two are cycles on the wire.
    Field received;
    Field issuing;  // The cycles for which a tile is kept sending.
    // In all: the cycles on the wire of reads and of writes, and the writes.
    double read = 0;
    double written = 0;
    double writes = 0;
  };
  struct Channel {
    std::array<std::array<double, 2>, 2> wire{};  // By plane and way.
    double bytes = 0;
  };

  double PacketsOf(double bytes) const;
  double WireCycles(double bytes) const;
  int64_t HopsOf(Place from, Place to, int plane) const;
  void AddBox(Field& field, Span xs, Span ys, double cycles) const;
  void AddAt(Field& field, Place place, double cycles) const;
  void AddLeg(bool is_vertical, int plane, int64_t from, Span to, Span across,
              double cycles);
  void AddRoute(Place from, Place first, Place last, int plane, double cycles);
  double SumUp(Field& field) const;
  double BlockedShare(const Plane& plane) const;

  const Target::Network& network_;
  const MachineModel machine_;
  const Grid& grid_;
  const bool is_torus_;
  const double cycles_per_byte_;
  std::array<Field, kDirections> links_;
  std::array<Plane, 2> planes_;
  std::map<int64_t, Channel> channels_;  // By router.
  int64_t hops_ = 0;
};

}  // namespace tilewright
