#include "lowering/placement.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include "absl/functional/overload.h"
#include "backend/machine/machine_model.h"
#include "backend/program/copies.h"
#include "backend/target.h"
#include "lowering/layout/partition.h"
#include "lowering/layout/propagation.h"
#include "support/arithmetic.h"

namespace tilewright {
namespace {

struct Lineage {
  Trace trace;
  int64_t buffer_block = 0;  // The elements in its buffer's largest block.
};

Lineage LineageOf(const Program& program, SourceId id) {
  const Source& source = program.sources[id];
  if (const auto* buffer = std::get_if<BufferId>(&source.how)) {
    const Layout& layout = program.buffers[*buffer].layout;
    return {{layout, !program.buffers[*buffer].off_tiles()},
            Product(layout.LargestBlock())};
  }
  Lineage before = LineageOf(program, source.operands[0]);
  if (const auto* view = std::get_if<View>(&source.how))
    return {Follow(std::move(before.trace), {view, 1}), before.buffer_block};
  return {{Unsplit(source.type.shape, before.trace.layout.order)}};
}

// For each axis, whether the elements along it are all one element.
std::vector<bool> RepeatedAxes(const Program& program, SourceId id) {
  const Source& source = program.sources[id];
  const Dims& shape = source.type.shape;
  std::vector<bool> repeated(shape.size());
  if (const auto* view = std::get_if<View>(&source.how)) {
    const std::vector<bool> before = RepeatedAxes(program, source.operands[0]);
    const Dims& from = program.sources[source.operands[0]].type.shape;
    std::visit(
        absl::Overload(
            [&](const op::Reshape&) {
              for (const ReshapeGroup& group : GroupAxes(from, shape)) {
                const bool all = std::ranges::all_of(
                    group.from, [&](int64_t axis) { return before[axis]; });
                for (const int64_t axis : group.to) repeated[axis] = all;
              }
            },
            [&](const op::Permute& op) { repeated = op.from.Apply(before); },
            [&](const op::Pad&) {
              for (size_t i = 0; i < shape.size(); ++i) {
                repeated[i] = before[i] && from[i] == shape[i];
              }
            },
            [&](const op::Unfold&) {}, [&](const auto&) { repeated = before; }),
        *view);
  }
  for (size_t i = 0; i < shape.size(); ++i) {
    if (shape[i] == 1) repeated[i] = true;
  }
  return repeated;
}

// The same, as a list of those of more than one element.
Dims BroadcastAxes(const Emitter& emitter, SourceId source) {
  const std::vector<bool> repeated = RepeatedAxes(emitter.program(), source);
  const Dims shape = emitter.shape(source);
  Dims axes;
  for (int64_t axis = 0; axis < std::ssize(shape); ++axis) {
    if (repeated[axis] && shape[axis] > 1) axes.push_back(axis);
  }
  return axes;
}

constexpr int64_t kLongRepeat = 16;

int64_t Repeats(const Emitter& emitter, SourceId source) {
  int64_t count = 1;
  for (const int64_t axis : BroadcastAxes(emitter, source))
    count *= emitter.shape(source)[axis];
  return count;
}

}  // namespace

std::optional<Layout> HomeOf(const Emitter& emitter, SourceId source) {
  auto [trace, buffer_block] = LineageOf(emitter.program(), source);
  // Only padding makes blocks grow on the way.
  if (!trace.is_home || Product(trace.layout.LargestBlock()) >
                            std::max(2 * buffer_block, kMinBlockElements)) {
    return std::nullopt;
  }
  return std::move(trace.layout);
}

Permutation OrderOf(const Emitter& emitter, SourceId source) {
  return LineageOf(emitter.program(), source).trace.layout.order;
}

Storage Probe(const Emitter& emitter, SourceId source,
              const Permutation& order) {
  constexpr int64_t kProbed = 32;
  const Dims shape = emitter.shape(source);
  const Layout layout = Unsplit(shape, order);
  Box box{Dims(shape.size()), Dims(shape.size(), 1)};
  for (const int64_t axis : std::views::reverse(order.sources()))
    box.sizes[axis] =
        std::min(shape[axis], CeilDiv(kProbed, Product(box.sizes)));
  Storage storage;
  CopyFinder finder(emitter.program());
  // The parts of a concat may differ, and the edges may be padding.
  for (const int64_t quarter : {1, 3}) {
    for (size_t axis = 0; axis < shape.size(); ++axis)
      box.origin[axis] = (shape[axis] - box.sizes[axis] + 1) * quarter / 4;
    int64_t longest = 0;
    finder.ForEachCopy(source, layout, box, [&](const Copy& copy) {
      if (!copy.buffer.valid() ||
          emitter.program().buffers[copy.buffer].off_tiles())
        return;
      const Loop row = copy.nest.back();
      longest = std::max(longest, row.from == 1 && row.to == 1 ? row.count : 1);
      storage.block = std::max(
          storage.block,
          Product(
              emitter.program().buffers[copy.buffer].layout.LargestBlock()));
    });
    const int64_t bytes = PackedBytes(emitter.type(source).dtype, longest);
    if (longest > 0 && longest < Product(box.sizes) &&
        bytes <
            MachineModel(emitter.target()).BytesPerCycle(CopyPath::kPaired)) {
      storage.run = std::min(storage.run, longest);
    }
  }
  return storage;
}

Layout Spread(const Emitter& emitter, const Dims& shape,
              const Permutation& order, DimSpan whole_axes,
              int64_t min_elements) {
  return Refine(Unsplit(shape, order), emitter.tiles(), min_elements,
                whole_axes);
}

Layout Transposed(const Emitter& emitter, SourceId source,
                  const Permutation& order) {
  const Dims shape = emitter.shape(source);
  // The axes that make the new order's runs are cut last, and that one before
  // them.
  constexpr int64_t kLongRun = 16;
  Dims cutting = order.sources();
  auto* runs = cutting.end();
  for (int64_t run = 1; run < kLongRun && runs != cutting.begin();)
    run *= shape[*--runs];
  Dims now = OrderOf(emitter, source).sources();
  while (now.size() > 1 && shape[now.back()] == 1) now.pop_back();
  if (auto* at = std::find(cutting.begin(), runs, now.back()); at != runs)
    std::rotate(at, at + 1, runs);
  Layout layout =
      Spread(emitter, shape, Permutation::ComesFrom(cutting).value());
  layout.order = order;
  return layout;
}

Layout LayoutFor(Emitter& emitter, absl::Span<const SourceId> operands) {
  std::optional<Layout> best;
  for (const SourceId operand : operands) {
    std::optional<Layout> home = HomeOf(emitter, operand);
    if (home && (!best || Product(home->LargestBlock()) * 4 <
                              Product(best->LargestBlock()) * 3)) {
      best = std::move(home);
    }
  }
  if (best) return *std::move(best);
  const SourceId fullest = std::ranges::min(
      operands, {},
      [&](SourceId operand) { return BroadcastAxes(emitter, operand).size(); });
  return emitter.Rotated(
      Spread(emitter, emitter.shape(fullest), OrderOf(emitter, fullest)));
}

bool IsRepeated(const Emitter& emitter, SourceId source) {
  return !BroadcastAxes(emitter, source).empty();
}

BufferId FetchRepeated(Emitter& emitter, SourceId source,
                       const Layout& layout) {
  const Dims axes = BroadcastAxes(emitter, source);
  Box once{Dims(layout.rank()), emitter.shape(source)};
  for (const int64_t axis : axes) once.sizes[axis] = 1;
  return emitter.Fetch(emitter.Apply(SliceOf(once), source),
                       Collapsed(layout, axes));
}

SourceId Unrepeated(Emitter& emitter, SourceId source) {
  const Dims shape = emitter.shape(source);
  if (Repeats(emitter, source) < kLongRepeat ||
      Product(shape) < kLongRepeat * kMinBlockElements)
    return source;
  const Layout layout = Spread(
      emitter, shape, Permutation::Identity(static_cast<int>(shape.size())));
  return emitter.Read(Materialise(emitter, source, emitter.Rotated(layout)));
}

SourceId EmitView(Emitter& emitter, const View& view, SourceId source) {
  const SourceId result = emitter.Apply(view, source);
  if (std::holds_alternative<op::Slice>(view) ||
      LiesOffTiles(emitter, source) ||
      Repeats(emitter, source) < kLongRepeat * Repeats(emitter, result)) {
    return result;
  }
  return emitter.Apply(view, Unrepeated(emitter, source));
}

bool LiesOffTiles(const Emitter& emitter, SourceId source) {
  const Program& program = emitter.program();
  return std::ranges::all_of(program.BuffersOf(source), [&](BufferId id) {
    return program.buffers[id].off_tiles();
  });
}

SourceId OnTiles(Emitter& emitter, SourceId source) {
  const Program& program = emitter.program();
  if (std::ranges::none_of(program.BuffersOf(source), [&](BufferId id) {
        return program.buffers[id].off_tiles();
      }))
    return source;
  return emitter.Read(
      Materialise(emitter, source, LayoutFor(emitter, {source})));
}

void CopyInto(Emitter& emitter, SourceId source, BufferId buffer) {
  const Program& program = emitter.program();
  // Nothing moves but through the tiles.
  if (program.buffers[buffer].off_tiles()) source = OnTiles(emitter, source);
  if (program.buffers[buffer].off_tiles() || !IsRepeated(emitter, source)) {
    emitter.Copy(source, buffer);
    emitter.EndStep();
    return;
  }
  // One tile would send every repeat, so the receivers make them.
  const Layout layout = emitter.program().buffers[buffer].layout;
  emitter.EndStep(
      Compute{vertex::Map{Expr::Identity(emitter.type(source).dtype)},
              {FetchRepeated(emitter, source, layout)},
              {buffer}});
}

BufferId Materialise(Emitter& emitter, SourceId source, Layout layout) {
  const BufferId buffer = emitter.NewBuffer(
      BufferKind::kActivation, emitter.type(source).dtype, std::move(layout));
  CopyInto(emitter, source, buffer);
  return buffer;
}

}  // namespace tilewright
