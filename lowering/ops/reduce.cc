#include "lowering/ops/reduce.h"

#include <algorithm>
#include <utility>

#include "absl/algorithm/container.h"
#include "backend/machine/cycle_model.h"
#include "backend/machine/machine_model.h"
#include "lowering/layout/partition.h"
#include "lowering/ops/elementwise.h"
#include "lowering/ops/partials.h"
#include "lowering/placement.h"

namespace tilewright {
namespace {

// Each block's reduction takes one position along each reduced axis.
Layout PartialsOf(Layout layout, DimSpan axes) {
  for (const int64_t axis : axes) {
    int64_t position = 0;
    for (Part& part : layout.axes[axis]) part = {position++, 1, part.tile};
  }
  return layout;
}

int64_t DepthOf(const Layout& layout, DimSpan axes) {
  int64_t depth = 1;
  for (const int64_t axis : axes) depth *= std::ssize(layout.axes[axis]);
  return depth;
}

Layout ChooseLayout(Emitter& emitter, const op::Reduce& reduce,
                    SourceId source) {
  const TensorType type = emitter.type(source);
  const DType term =
      reduce.prologue.empty() ? type.dtype : reduce.prologue.type();
  auto cycles = [&](const Layout& layout, bool moves) {
    const int64_t block = Product(layout.LargestBlock());
    return (moves ? MachineModel(emitter.target())
                        .ExchangeCycles(block * BytesOf(type.dtype))
                  : 0) +
           ReduceCycles(emitter.target(), reduce.fn, reduce.prologue,
                        {type.dtype, {block}}, 0) +
           CombineCost(emitter.target(), term, term,
                       DepthOf(layout, reduce.axes),
                       layout.order.Apply(
                           PartialsOf(layout, reduce.axes).LargestBlock()))
               .cycles;
  };
  const Permutation order = OrderOf(emitter, source);
  const Layout lines = Spread(emitter, type.shape, order, reduce.axes);
  const Layout cut_lines =
      Refine(lines, emitter.tiles() / lines.block_count(), kMinBlockElements);
  const Layout& moved =
      cycles(lines, true) <= cycles(cut_lines, true) ? lines : cut_lines;
  const std::optional<Layout> home = HomeOf(emitter, source);
  // Moving also takes code, for each piece of the many that make a line.
  constexpr int64_t kCyclesPerPiece = 8;
  if (home &&
      cycles(*home, false) <=
          cycles(moved, true) + kCyclesPerPiece * DepthOf(*home, reduce.axes))
    return *home;
  return emitter.Rotated(moved);
}

// Swaps the operand that the layout should follow to the front: the one with
// the finest home, or else one that is not broadcast.
void LeadWithBest(const Emitter& emitter, Expr& prologue, Sources& operands) {
  const auto best = static_cast<uint64_t>(
      std::ranges::min_element(
          operands, {},
          [&](SourceId operand) {
            const std::optional<Layout> home = HomeOf(emitter, operand);
            return std::pair(
                IsRepeated(emitter, operand),
                home ? Product(home->LargestBlock()) : kMaxElements);
          }) -
      operands.begin());
  std::swap(operands[0], operands[best]);
  for (Instruction& step : prologue.code) {
    if (step.fn == Fn::kArg && (step.immediate == 0 || step.immediate == best))
      step.immediate = best - step.immediate;
  }
}

// Whether a prologue is better off as a map of its own, which sends a broadcast
// only once and can work in several steps.
bool MovesTooMuch(const Emitter& emitter, const Sources& operands,
                  const Layout& layout) {
  if (IsRepeated(emitter, operands[0])) return true;
  int64_t bytes = 0;
  for (const SourceId operand : operands) {
    if (!IsRepeated(emitter, operand) && !emitter.LiesIn(operand, layout))
      bytes +=
          Product(layout.LargestBlock()) * BytesOf(emitter.type(operand).dtype);
  }
  return operands.size() > 1 && bytes > emitter.budget();
}

// For a window too large for a tile: takes one axis at a time, and windows that
// lie end to end along one as a reduction.
std::optional<SourceId> EmitLargeWindow(Emitter& emitter,
                                        const op::Window& window,
                                        SourceId source, const Dims& result) {
  const Dims shape = emitter.shape(source);
  const Dims ones(shape.size(), 1);
  const auto axis =
      std::ranges::max_element(window.sizes) - window.sizes.begin();
  op::Window first{window.fn, ones, ones, ones};
  op::Window rest = window;
  std::swap(first.sizes[axis], rest.sizes[axis]);
  std::swap(first.strides[axis], rest.strides[axis]);
  std::swap(first.dilations[axis], rest.dilations[axis]);
  if (rest.sizes != ones || rest.strides != ones) {
    return EmitWindow(emitter, rest, EmitWindow(emitter, first, source));
  }
  if (window.strides[axis] != window.sizes[axis] || window.dilations[axis] != 1)
    return std::nullopt;
  Box used{Dims(shape.size()), shape};
  used.sizes[axis] = result[axis] * window.sizes[axis];
  Dims apart = result;
  apart.insert(apart.begin() + axis + 1, window.sizes[axis]);
  const SourceId windows =
      emitter.Apply({SliceOf(used), op::Reshape{apart}}, source);
  return emitter.Apply(op::Reshape{result},
                       EmitReduce(emitter, {window.fn, {axis + 1}}, {windows}));
}

}  // namespace

SourceId EmitReduce(Emitter& emitter, op::Reduce reduce, Sources operands) {
  LeadWithBest(emitter, reduce.prologue, operands);
  Layout layout = ChooseLayout(emitter, reduce, operands[0]);
  if (!reduce.prologue.empty() && MovesTooMuch(emitter, operands, layout)) {
    operands = {EmitMap(emitter, std::exchange(reduce.prologue, {}), operands)};
    layout = ChooseLayout(emitter, reduce, operands[0]);
  }
  const auto& [fn, axes, prologue, epilogue] = reduce;
  const SourceId source = operands[0];
  const DType dtype =
      prologue.empty() ? emitter.type(source).dtype : prologue.type();
  const Expr finish = epilogue.empty() ? Expr::Identity(dtype) : epilogue;
  const int64_t depth = DepthOf(layout, axes);
  const Expr store =
      depth == 1
          ? finish
          : Expr::Identity(IsFloat(dtype) && BitsOf(dtype) < 32 ? DType::kF32
                                                                : dtype);
  const BufferId sums = emitter.NewBuffer(
      depth > 1 ? BufferKind::kTemporary : BufferKind::kActivation,
      store.type(), PartialsOf(layout, axes));
  std::vector<BufferId> inputs = {emitter.Fetch(source, layout)};
  for (const SourceId operand : absl::MakeSpan(operands).subspan(1))
    inputs.push_back(FetchRepeated(emitter, operand, layout));
  emitter.EndStep(
      Compute{vertex::Reduce{fn, store, prologue}, std::move(inputs), {sums}});
  if (depth == 1) return emitter.Read(sums);

  Dims reduced_first = axes;
  Dims shape = emitter.shape(source);
  for (int64_t axis = 0; axis < layout.rank(); ++axis) {
    if (absl::c_linear_search(axes, axis)) {
      shape[axis] = 1;
    } else {
      reduced_first.push_back(axis);
    }
  }
  const SourceId partials =
      emitter.Apply({op::Permute{Permutation::ComesFrom(reduced_first).value()},
                     op::Reshape{Join({{depth}, shape})}},
                    emitter.Read(sums));
  return CombinePartials(emitter, fn, partials, Collapsed(layout, axes),
                         finish);
}

SourceId EmitWindow(Emitter& emitter, const op::Window& window,
                    SourceId source) {
  const TensorType type = emitter.type(source);
  Dims spans;
  Dims shape;
  Dims whole_axes;
  for (int axis = 0; axis < type.rank(); ++axis) {
    spans.push_back((window.sizes[axis] - 1) * window.dilations[axis] + 1);
    shape.push_back((type.shape[axis] - spans[axis]) / window.strides[axis] +
                    1);
    if (window.sizes[axis] == type.shape[axis]) whole_axes.push_back(axis);
  }
  // A global pool is a reduction, which can also split its windows.
  if (std::ranges::all_of(Range(0, type.rank()), [&](int64_t axis) {
        return window.sizes[axis] == type.shape[axis] ||
               shape[axis] == type.shape[axis];
      })) {
    return EmitReduce(emitter, {window.fn, whole_axes}, {source});
  }

  if (Product(spans) * BytesOf(type.dtype) > emitter.budget() / 2) {
    if (const std::optional<SourceId> result =
            EmitLargeWindow(emitter, window, source, shape))
      return *result;
  }

  const Layout out = emitter.Rotated(
      Spread(emitter, shape, OrderOf(emitter, source), {},
             std::max<int64_t>(1, kMinBlockElements / Product(window.sizes))));
  Layout in = out;
  for (int axis = 0; axis < type.rank(); ++axis) {
    for (Part& part : in.axes[axis]) {
      part.begin *= window.strides[axis];
      part.size = (part.size - 1) * window.strides[axis] + spans[axis];
    }
  }
  const BufferId result =
      emitter.NewBuffer(BufferKind::kActivation, type.dtype, out);
  emitter.EndStep(Compute{
      vertex::Window{window.fn, window.sizes, window.strides, window.dilations},
      {emitter.Fetch(source, std::move(in))},
      {result}});
  return emitter.Read(result);
}

}  // namespace tilewright
