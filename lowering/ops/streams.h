// Lowers the ops that move one slot of a tensor in the host's memory.

#pragma once

#include "lowering/emitter.h"

namespace tilewright {

SourceId EmitReceive(Emitter& emitter, SourceId slots, SourceId index);

// Gives `slots`, which it updates in place.
SourceId EmitSend(Emitter& emitter, SourceId slots, SourceId index,
                  SourceId value);

}  // namespace tilewright
