// Lowers the ops that move a tensor to remote memory or to another chip.

#pragma once

#include <cstdint>

#include "lowering/emitter.h"

namespace tilewright {

// Ops that read the result stream it in, as their own exchange.
SourceId EmitRemote(Emitter& emitter, SourceId source);

SourceId EmitAllToAll(Emitter& emitter, SourceId source);

void EmitPut(Emitter& emitter, int64_t channel, SourceId source);

// The tensor arrives in `home`.
SourceId EmitGet(Emitter& emitter, int64_t channel, const TensorType& type,
                 const Layout& home);

}  // namespace tilewright
