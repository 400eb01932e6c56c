// Lets the host read and write tile memory between runs, at no cost in cycles.

#pragma once

#include <cstddef>
#include <utility>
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

  void Save(ThreadPool& pool);
  void Restore() const;

 private:
  // Each with its offset in the copy.
  std::vector<std::pair<absl::Span<std::byte>, size_t>> blocks_;
  size_t bytes_ = 0;
  std::vector<std::byte> saved_;
};

}  // namespace tilewright
