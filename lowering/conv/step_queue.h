// Emits the serial steps of a plan. In a pipelined plan, each step's exchanges
// start in the background one step early, into buffers of their own:
//
//   fetch 0, fetch 1, wait for 0 and compute, fetch 2, wait for 1 and
//   compute...

#pragma once

#include <optional>
#include <vector>

#include "lowering/emitter.h"

namespace tilewright {

class StepQueue {
 public:
  StepQueue(Emitter& emitter, bool is_pipelined)
      : emitter_(emitter), is_pipelined_(is_pipelined) {}

  // Adds vertices that need the exchanges which the emitter has been given
  // since the last call.
  void Add(std::vector<Compute> computes);
  // Emits those that are still waiting.
  void Flush();

 private:
  Emitter& emitter_;
  bool is_pipelined_;
  std::vector<Compute> waiting_;
  std::optional<int64_t> fetch_;  // The step that they wait for.
};

}  // namespace tilewright
