#include "support/interrupt.h"

#include <utility>

namespace tilewright {
namespace {

thread_local const InterruptFlag* current = nullptr;

}  // namespace

InterruptScope::InterruptScope(const InterruptFlag* flag)
    : outer_(std::exchange(current, flag)) {}

InterruptScope::~InterruptScope() { current = outer_; }

const InterruptFlag* InterruptScope::Current() { return current; }

absl::Status CheckInterrupt() {
  return current != nullptr && *current ? absl::CancelledError("interrupted")
                                        : absl::OkStatus();
}

}  // namespace tilewright
