#include "lowering/ops/off_chip.h"

#include "lowering/placement.h"

namespace tilewright {
namespace {

BufferId OffTiles(Emitter& emitter, BufferKind kind, const TensorType& type) {
  return emitter.NewBuffer(kind, type.dtype, Layout::Whole(type.shape));
}

BufferId MoveOff(Emitter& emitter, BufferKind kind, SourceId source) {
  const BufferId buffer = OffTiles(emitter, kind, emitter.type(source));
  CopyInto(emitter, source, buffer);
  return buffer;
}

// The step that lands a message waits for it.
SourceId Land(Emitter& emitter, const LinkUse& link, const Layout& home) {
  const BufferId landed =
      Materialise(emitter, emitter.Read(link.received), home);
  emitter.program().steps.back().link = link;
  return emitter.Read(landed);
}

}  // namespace

SourceId EmitRemote(Emitter& emitter, SourceId source) {
  if (emitter.IsOffTiles(source)) return source;
  return emitter.Read(MoveOff(emitter, BufferKind::kRemote, source));
}

SourceId EmitAllToAll(Emitter& emitter, SourceId source) {
  const TensorType type = emitter.type(source);
  // The slices of one element meet on one tile, which can then combine them.
  const Layout home =
      Spread(emitter, type.shape, Permutation::Identity(type.rank()), {0});
  return Land(emitter,
              {.sent = MoveOff(emitter, BufferKind::kLink, source),
               .received = OffTiles(emitter, BufferKind::kLink, type)},
              emitter.Rotated(home));
}

void EmitPut(Emitter& emitter, int64_t channel, SourceId source) {
  const BufferId sent = MoveOff(emitter, BufferKind::kLink, source);
  emitter.EndStep();
  emitter.program().steps.back().link = {.sent = sent, .channel = channel};
}

SourceId EmitGet(Emitter& emitter, int64_t channel, const TensorType& type,
                 const Layout& home) {
  return Land(emitter,
              {.received = OffTiles(emitter, BufferKind::kLink, type),
               .channel = channel},
              home);
}

}  // namespace tilewright
