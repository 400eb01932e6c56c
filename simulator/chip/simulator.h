// The simulator, which runs a tile program on the host, tile by tile. A vertex
// sees only its own tile's memory, and data crosses tiles only by exchange. The
// results don't depend on the number of threads.

#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "absl/types/span.h"
#include "backend/fabric.h"
#include "backend/program/program.h"
#include "support/status.h"
#include "support/thread_pool.h"

namespace tilewright {

class Target;
class SharedMemory;

// Which chip a program is loaded on.
struct ChipSite {
  int64_t shard = 0;
  SharedMemory* shared = nullptr;  // With the chip's other programs, if any.
};

class Simulator {
 public:
  // Verifies the program, allocates the tiles and loads the constants. The
  // arguments must outlive the simulator. `checked` traps faults of the
  // program; see checker.h.
  static absl::StatusOr<std::unique_ptr<Simulator>> Load(const Program& program,
                                                         const Target& target,
                                                         ThreadPool& pool,
                                                         bool checked = false,
                                                         ChipSite site = {});
  virtual ~Simulator() = default;

  // A run that fails leaves the state as it was.
  virtual absl::StatusOr<std::vector<Tensor>> Run(
      absl::Span<const Tensor> inputs, Fabric* fabric = nullptr) = 0;

  // Restores the state to what it was before the last run.
  virtual void Undo() = 0;
  virtual void WriteState(int64_t index, const Tensor& value) = 0;
  virtual Tensor ReadState(int64_t index) const = 0;

  // How many times each step ran in the last run.
  virtual const std::vector<int64_t>& step_runs() const = 0;
};

}  // namespace tilewright
