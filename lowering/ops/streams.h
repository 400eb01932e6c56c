// Lowers the ops that move slots of a tensor that is off the tiles.

#pragma once

#include <optional>

#include "lowering/emitter.h"

namespace tilewright {

SourceId EmitReceive(Emitter& emitter, SourceId slots, SourceId index);

// Gives `slots`, which it updates in place.
SourceId EmitSend(Emitter& emitter, SourceId slots, SourceId index,
                  SourceId value);

// A gather that streams only its rows, if `table` is all of a remote buffer.
std::optional<SourceId> EmitRemoteGather(Emitter& emitter, SourceId table,
                                         SourceId indices);

}  // namespace tilewright
