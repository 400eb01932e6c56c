#include "lowering/ops/streams.h"

#include <algorithm>

#include "lowering/layout/partition.h"
#include "lowering/placement.h"
#include "support/arithmetic.h"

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

SourceId Land(Emitter& emitter, const Stream& stream) {
  const SourceId window = emitter.Read(stream.window);
  const Layout layout =
      Spread(emitter, emitter.shape(window), OrderOf(emitter, window));
  const BufferId landed = Materialise(emitter, window, emitter.Rotated(layout));
  emitter.program().steps.back().stream = stream;
  return emitter.Read(landed);
}

}  // namespace

SourceId EmitReceive(Emitter& emitter, SourceId slots, SourceId index) {
  return Land(emitter, Open(emitter, slots, index));
}

std::optional<SourceId> EmitRemoteGather(Emitter& emitter, SourceId table,
                                         SourceId indices) {
  Program& program = emitter.program();
  const TensorType type = emitter.type(table);
  const auto* view = std::get_if<View>(&program.sources[table].how);
  if (view != nullptr && std::holds_alternative<op::Reshape>(*view))
    table = program.sources[table].operands[0];
  if (!emitter.IsOffTiles(table)) return std::nullopt;

  // One tile holds the indices of a round.
  const int64_t count = emitter.shape(indices)[1];
  const int64_t rounds =
      std::min(kMaxIndexRounds,
               CeilDiv(count, std::max<int64_t>(1, emitter.budget() / 2 /
                                                       BytesOf(DType::kI64))));
  Sources parts;
  std::vector<Dims> shapes;
  for (const Part& round : Cut({0, count}, rounds)) {
    const Dims shape = {1, round.size, type.shape[2]};
    const Stream stream{
        emitter.BufferOf(table),
        emitter.NewBuffer(BufferKind::kRemote, type.dtype,
                          Layout::Whole(shape)),
        Materialise(
            emitter,
            emitter.Apply(SliceOf(Box{{0, round.begin}, {1, round.size}}),
                          indices),
            emitter.Rotated(Layout::Whole({1, round.size})))};
    parts.push_back(Land(emitter, stream));
    shapes.push_back(shape);
  }
  if (parts.size() == 1) return parts[0];
  return emitter.Concat(Tiling::AlongAxis(shapes, 1).value(), parts);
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
