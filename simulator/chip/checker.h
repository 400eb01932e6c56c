// Checked mode, a memory sanitizer for tile programs. Shadow memory records
// whether each byte is dead, live but unwritten, or written, and each step is
// checked against it before it runs. It also traps the use of a buffer that a
// transfer in the background still holds.

#pragma once

#include <cstdint>
#include <vector>

#include "backend/program/liveness.h"
#include "simulator/chip/work.h"

namespace tilewright {

class Checker {
 public:
  Checker(const Program& program, const Memory& memory);

  // Makes the constants and the state live and written.
  absl::Status Load();

  // Poisons the buffers that died before step `at`, and ends the transfer that
  // the step awaits.
  void Enter(int64_t at);

  // Reports a buffer of the step that a transfer still holds. If the step is in
  // the background, it now holds its own.
  absl::Status Claim(int64_t at);

  // Reports a buffer that becomes live while overlapping another, or a read of
  // unwritten bytes.
  absl::Status Check(int64_t at, const StepWork& work);

  // Poisons all but the constants and the state, for a new run.
  void Reset();

 private:
  enum class State : uint8_t { kDead, kUnwritten, kWritten };

  State* ShadowOf(const std::byte* byte);
  absl::Status Open(BufferId id, State state);
  absl::Status OpenBuffersOf(const Step& step);
  void Close(BufferId id);
  absl::Status Read(absl::Span<const Loop> nest, int64_t bits, ReadPlace from);
  absl::Status Read(const Operand& operand);
  absl::Status CheckTile(const Step& step, const StepWork& work, int64_t tile);
  // Names the live buffer that holds a byte, for an error message.
  std::string Describe(const std::byte* byte) const;
  std::string Describe(BufferId id) const;

  const Program& program_;
  const Memory& memory_;
  IdVector<BufferId, Lifetime> lifetimes_;
  std::vector<Lifetime> loops_;  // By step.
  IdVector<BufferId, bool> is_live_;
  std::vector<BufferId> live_;      // Besides the constants and the state.
  std::vector<int64_t> in_flight_;  // Steps that were started and not awaited.
  std::vector<State> shadow_;
};

}  // namespace tilewright
