// Lowers the ops that stream parts of a tensor in host or remote memory to and
// from the tiles: slots such as one micro-batch, rows of a table, and slices.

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

// Writes `rows` to those rows of `table` in place, and returns `table`.
SourceId EmitStoreRows(Emitter& emitter, SourceId table, SourceId indices,
                       SourceId rows);

// These take the operands of their ops. The slice lands in `home`.
SourceId EmitLoad(Emitter& emitter, const op::Load& op, const Sources& operands,
                  const Layout& home);
SourceId EmitStore(Emitter& emitter, const op::Store& op,
                   const Sources& operands);

SourceId EmitPick(Emitter& emitter, const op::Pick& op,
                  const Sources& operands);

}  // namespace tilewright
