// Loads a language model's two programs on simulated chips, and runs them.

#pragma once

#include <memory>

#include "absl/functional/function_ref.h"
#include "backend/device.h"
#include "runtime/language/programs.h"
#include "simulator/chip/shared_memory.h"

namespace tilewright {

// After an error the caches may hold anything, so it must not be used again.
class Runner {
 public:
  // The programs must outlive it. Each is loaded at its first run.
  explicit Runner(const LanguagePrograms& programs);

  // Fills the cache of the sequence in `slot`, and shows the logits that follow
  // each of its tokens from position `first_shown` on.
  absl::Status Prefill(
      int64_t slot, absl::Span<const int64_t> ids, int64_t first_shown,
      absl::FunctionRef<void(int64_t position, absl::Span<const float> logits)>
          show);

  // Takes a token and its position for each slot. Gives [batch, vocabulary].
  absl::StatusOr<Tensor> Decode(absl::Span<const int64_t> ids,
                                absl::Span<const int64_t> positions);

  // Of the last call of each. Prefill's count each chunk once.
  const StepRuns& prefill_runs() const { return prefill_runs_; }
  const StepRuns& decode_runs() const { return decode_runs_; }

 private:
  const LanguageSetup& setup_;
  ThreadPool pool_;
  std::vector<SharedMemory> shared_;
  std::unique_ptr<Device> prefill_;
  std::unique_ptr<Device> decode_;
  StepRuns prefill_runs_;
  StepRuns decode_runs_;
};

}  // namespace tilewright
