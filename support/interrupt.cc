#include "support/interrupt.h"

#include <chrono>
#include <utility>

namespace tilewright {
namespace {

thread_local const InterruptFlag* current = nullptr;

}  // namespace

InterruptScope::InterruptScope(const InterruptFlag* flag)
    : outer_(std::exchange(current, flag)) {}

InterruptScope::~InterruptScope() { current = outer_; }

const InterruptFlag* InterruptScope::Current() { return current; }

bool IsInterrupted() { return current != nullptr && *current; }

absl::Status CheckInterrupt() {
  return IsInterrupted() ? absl::CancelledError("interrupted")
                         : absl::OkStatus();
}

absl::StatusOr<std::unique_lock<std::timed_mutex>> AwaitTurn(
    std::timed_mutex& turn) {
  constexpr std::chrono::milliseconds kPatience(20);
  std::unique_lock lock(turn, std::defer_lock);
  while (!lock.try_lock_until(std::chrono::system_clock::now() + kPatience))
    ABSL_RETURN_IF_ERROR(CheckInterrupt());
  return lock;
}

}  // namespace tilewright
