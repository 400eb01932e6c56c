// Lowers the ops that stream slots (slices, such as one micro-batch) of a
// tensor in host or remote memory to and from the tiles.

#pragma once

#include <optional>

#include "lowering/emitter.h"

namespace tilewright {

SourceId EmitReceive(Emitter& emitter, SourceId slots, SourceId index);

// Writes `value` to a slot in place, and returns `slots`.
SourceId EmitSend(Emitter& emitter, SourceId slots, SourceId index,
                  SourceId value);

// If `table` is a whole remote buffer, emits a gather that streams in only the
// rows that it needs.
std::optional<SourceId> EmitRemoteGather(Emitter& emitter, SourceId table,
                                         SourceId indices);

}  // namespace tilewright
