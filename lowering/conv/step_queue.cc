#include "lowering/conv/step_queue.h"

#include <algorithm>
#include <utility>

namespace tilewright {

void StepQueue::Add(std::vector<Compute> computes) {
  std::optional<int64_t> fetch;
  if (is_pipelined_ && emitter_.has_exchanges()) {
    const int64_t at = emitter_.EndStep();
    Program& program = emitter_.program();
    Step& step = program.steps[at];
    // The host's link is not the network's to wait for.
    step.in_background =
        std::ranges::none_of(program.ReadsOf(step), [&](BufferId id) {
          return program.buffers[id].kind == BufferKind::kHost;
        });
    if (step.in_background) fetch = at;
  }
  Flush();
  waiting_ = std::move(computes);
  fetch_ = fetch;
  if (!is_pipelined_) Flush();
}

void StepQueue::Flush() {
  for (Compute& compute : std::exchange(waiting_, {})) {
    const int64_t at = emitter_.EndStep(std::move(compute));
    emitter_.program().steps[at].awaits = std::exchange(fetch_, std::nullopt);
  }
}

}  // namespace tilewright
