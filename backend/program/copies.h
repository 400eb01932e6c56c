// Expands an exchange into strided copies. Each destination block is traced
// back through the source's views and intersected with the blocks of the
// buffers there. This one rule covers halos, multicast, padding and concats.

#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "absl/container/node_hash_map.h"
#include "backend/program/block_copies.h"  // IWYU pragma: export

namespace tilewright {

// The location of a box that lies within one block of a buffer, so that a
// vertex can use it without a copy.
struct InPlace {
  BufferId buffer;
  int64_t block = 0;
  int64_t tile = 0;
  int64_t offset = 0;
  Dims strides;
};

// Caches what it works out about the program's sources, so it isn't
// thread-safe.
class CopyFinder {
 public:
  using Sink = CopySink;

  explicit CopyFinder(const Program& program) : program_(program) {}

  // Emits copies that write each element of `box`, laid out as a block of
  // `layout`, exactly once.
  void ForEachCopy(SourceId source, const Layout& layout, const Box& box,
                   Sink emit);

  // Returns where `box` of `source` is already stored, if it is one strided
  // array on a single tile.
  std::optional<InPlace> FindInPlace(SourceId source, const Layout& layout,
                                     const Box& box);

 private:
  // What a reshape does to coordinates: each of the result's axes adds to one
  // of the operand's, and those are then cut into the operand's other axes.
  struct Regrouping {
    struct Cut {
      int64_t axis;
      int64_t inner;
    };
    Dims axis;
    Dims scale;
    std::vector<Cut> cuts;
  };

  void Pull(SourceId id, Region region, Sink emit);
  void PullConcat(const Source& source, const Region& region, Sink emit);
  bool UndoReshape(SourceId id, Region& region, Sink emit);
  void PullPad(SourceId id, const op::Pad& pad, const Region& region, int axis,
               Sink emit);

  const Program& program_;
  absl::node_hash_map<SourceId, Regrouping> regroupings_;
};

}  // namespace tilewright
