// One attempt to fit a graph on a chip: slice, recompute and stream for a given
// room, lower, and measure the program.

#pragma once

#include <cstdint>
#include <memory>
#include <tuple>

#include "backend/package.h"
#include "lowering/lower.h"
#include "transforms/memory/relieve.h"

namespace tilewright {

// How hard an attempt slices, recomputes and streams tensors. The more it does,
// the more of the room is left for fast plans' temporaries.
enum class Relief : uint8_t { kNone, kLeast, kMore, kMost };

// All that the search for a fit chooses, besides the room.
struct Approach {
  int64_t tiles = 0;  // How many of the target's it uses.
  TransferSpace space;
  Relief relief = Relief::kLeast;
  // It plans for an exchange that is so many times slower. Such plans copy
  // less, and so tend to take less memory.
  int64_t exchange_divisor = 1;

  auto key() const {
    return std::tuple(tiles, space.io_tiles, space.bytes, relief,
                      exchange_divisor);
  }
  bool operator==(const Approach&) const = default;
  auto operator<=>(const Approach& other) const {
    return key() <=> other.key();
  }
};

struct Attempt {
  std::unique_ptr<ChipProgram> chip;
  Profile profile;
  // On the fullest tile that computes, with all of the code at once.
  int64_t peak = 0;
  int64_t code = 0;  // Of that, besides the resident code.
  // The most that the tensors take on all tiles, by the graph.
  int64_t tensor_bytes = 0;
  // Roughly what the lack of memory costs, and of that, what lean plans and
  // loading code cost.
  double added_cycles = 0;
  double serial_cycles = 0;
  double loading_cycles = 0;
};

// What the tensors may take on all tiles, with `room` bytes on each beside
// about `code` bytes. The rest is for plans' temporaries.
int64_t TensorLimit(Approach approach, int64_t room, int64_t code);

// The most that the tensors take with nothing recomputed or streamed.
int64_t UnrelievedBytes(const Graph& graph);

struct FitProblem {
  const Graph& graph;  // Scheduled.
  const Target& target;
  bool may_stream;
  bool takes_first_fit;  // As in Options.
  LowerOptions how;
  ThreadPool& pool;

  // Whether remote memory is the weights' home, whatever the room.
  bool StreamsWeights() const;
};

// The program depends on the room, and not on the target's tile size. Only
// whether it fits does, and where its code is cut. If `needs_relief` and the
// graph gets none, the attempt has no program.
absl::StatusOr<Attempt> Try(const FitProblem& problem, Approach approach,
                            int64_t room, bool needs_relief = false);

}  // namespace tilewright
