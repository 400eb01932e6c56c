// How a target's chips are joined, and which links a message crosses. Each link
// carries data one way, so two neighbours have two links between them.
//
//   ring    Each chip has two neighbours, and a message takes the shorter way.
//   mesh    The chips snake through the rows of a grid that is nearly square. A
//           message goes along its row, and then along its column.
//   torus   A mesh whose rows and columns are rings.
//   switch  Each chip has one link to a switch, and one from it.

#pragma once

#include <cstdint>
#include <vector>

#include "absl/types/span.h"
#include "backend/target.h"

namespace tilewright {

// Equal messages from one chip to some others.
struct Flow {
  int64_t from = 0;
  std::vector<int64_t> to;
  // Whether all get the same data, which then crosses each link only once.
  bool is_multicast = false;
};

// What some flows that run at once put on the links.
struct LinkLoad {
  struct Share {
    int64_t link = 0;
    int64_t messages = 0;
  };
  std::vector<Share> links;  // Those that carry any.
  int64_t most_messages = 0;
  int64_t hops = 0;  // Of the longest route.
};

class Topology {
 public:
  Topology(const Target& target, int64_t chips);

  // Links are numbered from zero up to this.
  int64_t link_count() const { return kPorts * columns_ * rows_; }

  LinkLoad LoadOf(absl::Span<const Flow> flows) const;

 private:
  enum class Kind : uint8_t { kRing, kMesh, kTorus, kSwitch };
  static constexpr int64_t kPorts = 4;

  std::vector<int64_t> Route(int64_t from, int64_t to) const;

  Kind kind_;
  int64_t columns_;  // All the chips, unless they are in a grid.
  int64_t rows_ = 1;
};

}  // namespace tilewright
