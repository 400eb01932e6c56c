#include "lowering/ops/streams.h"

#include <algorithm>

#include "lowering/layout/partition.h"
#include "lowering/placement.h"
#include "support/arithmetic.h"

namespace tilewright {
namespace {

// A step reads its index before its exchanges, so that must be there already.
BufferId Settled(Emitter& emitter, SourceId index) {
  const std::optional<Layout> home = HomeOf(emitter, index);
  return home ? emitter.Fetch(index, *home)
              : Materialise(emitter, index, emitter.Rotated({}));
}

Stream Open(Emitter& emitter, SourceId slots, SourceId index) {
  CHECK(emitter.IsOnHost(slots));
  const TensorType type = emitter.type(slots);
  const BufferId position = Settled(emitter, index);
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

// Calls visit(stream, box of the rows) for each round of a table's rows. One
// tile holds the indices of a round.
void ForEachRound(Emitter& emitter, BufferId table, SourceId indices,
                  int64_t width,
                  absl::FunctionRef<void(const Stream&, const Box&)> visit) {
  const TensorType type = emitter.program().buffers[table].type;
  const BufferKind kind = emitter.program().buffers[table].kind;
  const int64_t count = emitter.shape(indices)[1];
  const int64_t rounds =
      std::min(kMaxIndexRounds,
               CeilDiv(count, std::max<int64_t>(1, emitter.budget() / 2 /
                                                       BytesOf(DType::kI64))));
  for (const Part& round : Cut({0, count}, rounds)) {
    const Box box{{0, round.begin, 0}, {1, round.size, width}};
    visit({table, emitter.NewBuffer(kind, type.dtype, Layout::Whole(box.sizes)),
           Materialise(
               emitter,
               emitter.Apply(SliceOf(Box{{0, round.begin}, {1, round.size}}),
                             indices),
               emitter.Rotated(Layout::Whole({1, round.size})))},
          box);
  }
}

Stream OpenSlice(Emitter& emitter, const std::vector<Slicing>& slicings,
                 SourceId whole, absl::Span<const SourceId> indices) {
  Sources elements;
  for (const SourceId index : indices)
    elements.push_back(emitter.Apply(op::Reshape{{1}}, index));
  const std::vector<Dims> shapes(indices.size(), {1});
  const SourceId all =
      emitter.Concat(Tiling::AlongAxis(shapes, 0).value(), elements);
  const BufferId slots = emitter.program().BuffersOf(whole)[0];
  const TensorType type = emitter.type(whole);
  return {slots,
          emitter.NewBuffer(
              emitter.program().buffers[slots].kind, type.dtype,
              Layout::Whole(SlicedShape(slicings, type.shape).value())),
          Materialise(emitter, all,
                      emitter.Rotated(Layout::Whole(emitter.shape(all)))),
          slicings, whole};
}

void SendOut(Emitter& emitter, const Stream& stream, SourceId value) {
  emitter.Copy(value, stream.window);
  emitter.EndStep();
  emitter.program().steps.back().stream = stream;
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

  Sources parts;
  std::vector<Dims> shapes;
  ForEachRound(emitter, emitter.BufferOf(table), indices, type.shape[2],
               [&](const Stream& stream, const Box& box) {
                 parts.push_back(Land(emitter, stream));
                 shapes.push_back(box.sizes);
               });
  if (parts.size() == 1) return parts[0];
  return emitter.Concat(Tiling::AlongAxis(shapes, 1).value(), parts);
}

SourceId EmitSend(Emitter& emitter, SourceId slots, SourceId index,
                  SourceId value) {
  SendOut(emitter, Open(emitter, slots, index), value);
  return slots;
}

SourceId EmitStoreRows(Emitter& emitter, SourceId table, SourceId indices,
                       SourceId rows) {
  CHECK(emitter.IsOffTiles(table));
  rows = OnTiles(emitter, rows);
  ForEachRound(emitter, emitter.BufferOf(table), indices,
               emitter.shape(rows)[2],
               [&](const Stream& stream, const Box& box) {
                 SendOut(emitter, stream, emitter.Apply(SliceOf(box), rows));
               });
  return table;
}

SourceId EmitPick(Emitter& emitter, const op::Pick& op,
                  const Sources& operands) {
  Pick pick{.index = Settled(emitter, operands[0]),
            .window = emitter.NewBuffer(BufferKind::kRemote,
                                        emitter.type(operands[1]).dtype,
                                        Layout::Whole(op.shape))};
  for (const SourceId candidate : absl::MakeSpan(operands).subspan(1)) {
    CHECK(emitter.IsOffTiles(candidate));
    pick.candidates.push_back(emitter.BufferOf(candidate));
  }
  emitter.EndStep();
  emitter.program().steps.back().pick = pick;
  return emitter.Read(pick.window);
}

SourceId EmitLoad(Emitter& emitter, const op::Load& op, const Sources& operands,
                  const Layout& home) {
  if (op.slicings.empty())
    return emitter.Read(Materialise(emitter, operands[0], home));
  const Stream stream = OpenSlice(emitter, op.slicings, operands[0],
                                  absl::MakeSpan(operands).subspan(1));
  const BufferId landed =
      Materialise(emitter, emitter.Read(stream.window), home);
  emitter.program().steps.back().stream = stream;
  return emitter.Read(landed);
}

SourceId EmitStore(Emitter& emitter, const op::Store& op,
                   const Sources& operands) {
  CHECK(emitter.IsOffTiles(operands[0]));
  const SourceId value = OnTiles(emitter, Unrepeated(emitter, operands[1]));
  SendOut(emitter,
          OpenSlice(emitter, op.slicings, operands[0],
                    absl::MakeSpan(operands).subspan(2)),
          value);
  return operands[0];
}

}  // namespace tilewright
