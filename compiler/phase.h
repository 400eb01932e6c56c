// Tells whoever waits for a long compile what is being done.

#pragma once

#include <functional>
#include <string_view>

namespace tilewright {

// Gets a phase's name as it starts, and an empty one as it ends.
using PhaseCallback = std::function<void(std::string_view)>;

// Lasts until the end of its scope, or until the next one starts.
class Phase {
 public:
  // The callback may be empty, and must outlive the phase.
  Phase(const PhaseCallback& callback, std::string_view name)
      : callback_(callback) {
    if (callback_) callback_(name);
  }
  Phase(const Phase&) = delete;
  Phase& operator=(const Phase&) = delete;
  ~Phase() {
    if (callback_) callback_("");
  }

 private:
  const PhaseCallback& callback_;
};

}  // namespace tilewright
