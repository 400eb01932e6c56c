// Lowers the ops that move a tensor to remote memory or to another chip.

#pragma once

#include <cstdint>

#include "lowering/emitter.h"

namespace tilewright {

// Copies `source` to remote memory. Its readers stream it back in their own
// exchanges.
SourceId EmitRemote(Emitter& emitter, SourceId source);

SourceId EmitAllToAll(Emitter& emitter, const op::AllToAll& op,
                      SourceId source);

void EmitPut(Emitter& emitter, int64_t channel, SourceId source);

// Receives a tensor from another pipeline stage, into the layout `home`.
SourceId EmitGet(Emitter& emitter, int64_t channel, const TensorType& type,
                 const Layout& home);

}  // namespace tilewright
