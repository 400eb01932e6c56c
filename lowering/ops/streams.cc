#include "lowering/ops/streams.h"

#include "lowering/placement.h"

namespace tilewright {
namespace {

Stream Open(Emitter& emitter, SourceId slots, SourceId index) {
  CHECK(emitter.IsOnHost(slots));
  const TensorType type = emitter.type(slots);
  // The step reads the index before its exchanges, so it must be there already.
  const std::optional<Layout> home = HomeOf(emitter, index);
  const BufferId position =
      home ? emitter.Fetch(index, *home)
           : Materialise(emitter, index, emitter.Rotated({}));
  return {emitter.BufferOf(slots),
          emitter.NewBuffer(
              BufferKind::kHost, type.dtype,
              Layout::Whole({type.shape.begin() + 1, type.shape.end()})),
          position};
}

}  // namespace

SourceId EmitReceive(Emitter& emitter, SourceId slots, SourceId index) {
  const Stream stream = Open(emitter, slots, index);
  const SourceId window = emitter.Read(stream.window);
  const Layout layout =
      Spread(emitter, emitter.shape(window), OrderOf(emitter, window));
  const BufferId slot = Materialise(emitter, window, emitter.Rotated(layout));
  emitter.program().steps.back().stream = stream;
  return emitter.Read(slot);
}

SourceId EmitSend(Emitter& emitter, SourceId slots, SourceId index,
                  SourceId value) {
  const Stream stream = Open(emitter, slots, index);
  emitter.Copy(value, stream.window);
  emitter.EndStep();
  emitter.program().steps.back().stream = stream;
  return slots;
}

}  // namespace tilewright
