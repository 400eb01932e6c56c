// Lets the host read and write tile memory between runs, at no cost in cycles.

#pragma once

#include <cstddef>
#include <vector>

#include "simulator/chip/memory.h"

namespace tilewright {

void WriteBuffer(const Program& program, const Memory& memory, BufferId id,
                 const Tensor& value);
Tensor ReadBuffer(const Program& program, const Memory& memory, BufferId id);

// A copy of a program's state, to undo a run.
class StateBackup {
 public:
  StateBackup(const Program& program, const Memory& memory);

  void Save();
  void Restore() const;

 private:
  std::vector<absl::Span<std::byte>> blocks_;
  std::vector<std::byte> saved_;
};

}  // namespace tilewright
