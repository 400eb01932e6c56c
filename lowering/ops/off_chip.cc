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

}  // namespace

SourceId EmitRemote(Emitter& emitter, SourceId source) {
  if (LiesOffTiles(emitter, source)) return source;
  return emitter.Read(MoveOff(emitter, BufferKind::kRemote, source));
}

SourceId EmitAllToAll(Emitter& emitter, const op::AllToAll& op,
                      SourceId source) {
  TensorType type = emitter.type(source);
  type.shape[0] = op.peers;
  const LinkUse link{.sent = MoveOff(emitter, BufferKind::kLink, source),
                     .received = OffTiles(emitter, BufferKind::kLink, type),
                     .stride = op.stride};
  // The slices of one element meet on one tile, which can then combine them.
  const BufferId landed = emitter.NewBuffer(
      BufferKind::kActivation, type.dtype,
      emitter.Rotated(Spread(emitter, type.shape,
                             Permutation::Identity(type.rank()), {0})));
  const SourceId received = emitter.Read(link.received);
  Step& step = emitter.program().steps.back();
  step.exchanges.push_back({received, landed});
  step.link = link;
  return emitter.Read(landed);
}

void EmitPut(Emitter& emitter, int64_t channel, SourceId source) {
  const BufferId sent = MoveOff(emitter, BufferKind::kLink, source);
  emitter.program().steps.back().link = {.sent = sent, .channel = channel};
}

SourceId EmitGet(Emitter& emitter, int64_t channel, const TensorType& type,
                 const Layout& home) {
  const BufferId received = OffTiles(emitter, BufferKind::kLink, type);
  const BufferId landed = Materialise(emitter, emitter.Read(received), home);
  emitter.program().steps.back().link = {.received = received,
                                         .channel = channel};
  return emitter.Read(landed);
}

}  // namespace tilewright
