// Stops long work from outside, as Ctrl-C does.

#pragma once

#include <atomic>
#include <mutex>

#include "support/status.h"

namespace tilewright {

using InterruptFlag = std::atomic<bool>;

// While one lasts, its thread's work stops soon after the flag is set. A thread
// that does a share of such work makes one with the same flag.
class InterruptScope {
 public:
  explicit InterruptScope(const InterruptFlag* flag);
  InterruptScope(const InterruptScope&) = delete;
  InterruptScope& operator=(const InterruptScope&) = delete;
  ~InterruptScope();

  // This thread's flag, or null.
  static const InterruptFlag* Current();

 private:
  const InterruptFlag* outer_;
};

// Whether this thread's flag is set.
bool IsInterrupted();
// A Cancelled error, if it is.
absl::Status CheckInterrupt();

// Waits for the lock, unless this thread's flag is set meanwhile.
absl::StatusOr<std::unique_lock<std::timed_mutex>> AwaitTurn(
    std::timed_mutex& turn);

}  // namespace tilewright
