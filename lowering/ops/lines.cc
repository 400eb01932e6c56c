#include "lowering/ops/lines.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <utility>

#include "lowering/ops/elementwise.h"
#include "lowering/placement.h"
#include "support/arithmetic.h"

namespace tilewright {
namespace {

// Below this, the extra steps cost more than sharing a line saves.
constexpr int64_t kMinChunk = 512;

// The lines of a tensor as the rows of a matrix, cut into equal chunks.
class Lines {
 public:
  Lines(Emitter& emitter, const Dims& shape, int64_t axis)
      : emitter_(emitter),
        length_(shape[axis]),
        count_(Product(shape) / length_) {
    Dims order = Range(0, std::ssize(shape));
    std::rotate(order.begin() + axis, order.begin() + axis + 1, order.end());
    axis_last_ = Permutation::ComesFrom(order).value();
    moved_shape_ = axis_last_.Apply(shape);
    // Enough to use the tiles, and to leave room for a vertex's copies of a
    // chunk.
    constexpr int64_t kBytesPerElement = 64;
    const auto for_speed = std::bit_floor<uint64_t>(emitter.tiles() / count_);
    const auto for_room = std::bit_ceil<uint64_t>(
        length_ * kBytesPerElement / std::max<int64_t>(emitter.budget(), 1));
    chunks_ = static_cast<int64_t>(std::min(
        std::max(for_speed, for_room),
        std::bit_floor<uint64_t>(std::max<int64_t>(1, length_ / kMinChunk))));
  }

  int64_t count() const { return count_; }
  int64_t chunks() const { return chunks_; }
  int64_t chunk() const { return CeilDiv(length_, chunks_); }
  Dims shape() const { return {count_, chunks_, chunk()}; }

  // Gives [lines, chunks, chunk], with `filler` after the end of each line.
  SourceId Cut(SourceId source, Scalar filler) const {
    return emitter_.Apply(
        {op::Permute{axis_last_}, op::Reshape{{count_, length_}},
         op::Pad{{0, 0}, {0, chunks_ * chunk() - length_}, {0, 0}, filler},
         op::Reshape{shape()}},
        source);
  }

  SourceId Restore(SourceId source) const {
    return emitter_.Apply(
        {op::Reshape{{count_, chunks_ * chunk()}},
         SliceOf(Box{{0, 0}, {count_, length_}}), op::Reshape{moved_shape_},
         op::Permute{axis_last_.Inverse()}},
        source);
  }

 private:
  Emitter& emitter_;
  int64_t length_;
  int64_t count_;
  int64_t chunks_;
  Permutation axis_last_;
  Dims moved_shape_;
};

// Runs a vertex on operands of one shape, with each line of the last axis
// whole.
Sources EmitAlongLast(Emitter& emitter, Vertex vertex,
                      const Sources& operands) {
  const Dims shape = emitter.shape(operands[0]);
  const op::Reshape matrix{{Product(shape) / shape.back(), shape.back()}};
  const Layout layout = emitter.Rotated(
      Spread(emitter, matrix.shape, Permutation::Identity(2), {1}));
  Compute compute{std::move(vertex)};
  Sources results;
  for (const SourceId operand : operands) {
    compute.inputs.push_back(
        emitter.Fetch(EmitView(emitter, matrix, operand), layout));
    compute.outputs.push_back(emitter.NewBuffer(
        BufferKind::kActivation, emitter.type(operand).dtype, layout));
    results.push_back(emitter.Apply(op::Reshape{shape},
                                    emitter.Read(compute.outputs.back())));
  }
  emitter.EndStep(std::move(compute));
  return results;
}

// Of values and positions [lines, chunks, chunk], gives [lines, length] whose
// first `used` are the best of each line.
Sources EmitBest(Emitter& emitter, const vertex::Sort& sort, Sources both,
                 int64_t used) {
  const Dims whole = emitter.shape(both[0]);
  for (int64_t chunks = whole[1];;) {
    both = EmitAlongLast(emitter, sort, both);
    const Dims kept = {whole[0], chunks, used};
    for (SourceId& one : both)
      one = emitter.Apply(SliceOf(Box{{0, 0, 0}, kept}), one);
    if (chunks == 1) break;
    const auto joined =
        std::min(chunks, static_cast<int64_t>(std::bit_floor<uint64_t>(
                             std::max<int64_t>(2, kMinChunk / used))));
    chunks /= joined;
    for (SourceId& one : both)
      one = emitter.Apply(op::Reshape{{whole[0], chunks, joined * used}}, one);
  }
  for (SourceId& one : both) {
    one = emitter.Apply(op::Pad{{0, 0, 0},
                                {0, 0, whole[1] * whole[2] - used},
                                {0, 0, 0},
                                {emitter.type(one).dtype, 0}},
                        one);
  }
  return both;
}

// The two halves of `source` along an axis.
std::pair<SourceId, SourceId> Halves(Emitter& emitter, SourceId source,
                                     int axis) {
  Box half{Dims(emitter.shape(source).size()), emitter.shape(source)};
  half.sizes[axis] /= 2;
  const SourceId low = emitter.Apply(SliceOf(half), source);
  half.origin[axis] = half.sizes[axis];
  return {low, emitter.Apply(SliceOf(half), source)};
}

// Of [groups, 2, distance, chunk] and [groups, 1, distance, 2 * chunk], turns
// one into the other. With `mirror`, the second half runs backwards over the
// chunks.
SourceId Regroup(Emitter& emitter, SourceId source, int from_axis, int to_axis,
                 bool mirror) {
  auto [low, high] = Halves(emitter, source, from_axis);
  if (mirror) high = emitter.Apply(op::Reverse{{2}}, high);
  const Dims half = emitter.shape(low);
  return emitter.Concat(Tiling::AlongAxis({half, half}, to_axis).value(),
                        {low, high});
}

}  // namespace

SourceId EmitScan(Emitter& emitter, const op::Scan& scan, SourceId source) {
  const TensorType type = emitter.type(source);
  const Lines lines(emitter, type.shape, scan.axis);
  const Scalar identity = IdentityOf(scan.fn, type.dtype);
  if (lines.chunks() == 1) {
    return lines.Restore(EmitAlongLast(emitter, vertex::Scan{scan.fn, 1},
                                       {lines.Cut(source, identity)})[0]);
  }
  // The chunks' totals must not be rounded to a narrow type.
  const DType wide =
      IsFloat(type.dtype) && BitsOf(type.dtype) < 32 ? DType::kF32 : type.dtype;
  SourceId chunks = lines.Cut(source, identity);
  if (wide != type.dtype) {
    Expr widen = Expr::Identity(type.dtype);
    widen.Add({Fn::kCast, wide, {0}});
    chunks = EmitMap(emitter, widen, {chunks});
  }
  chunks = EmitAlongLast(emitter, vertex::Scan{scan.fn, 1}, {chunks})[0];
  const SourceId earlier_totals = emitter.Apply(
      {SliceOf(Box{{0, 0, lines.chunk() - 1},
                   {lines.count(), lines.chunks() - 1, 1}}),
       op::Pad{{0, 1, 0}, {0, 0, 0}, {0, 0, 0}, identity.Cast(wide)}},
      chunks);
  const SourceId offsets =
      emitter.Apply(op::Broadcast{lines.shape()},
                    EmitScan(emitter, {scan.fn, 1}, earlier_totals));
  Expr combine;
  const int total = combine.Add(
      {scan.fn, wide, {combine.Arg(0, wide), combine.Arg(1, wide)}});
  if (wide != type.dtype) combine.Add({Fn::kCast, type.dtype, {total}});
  return lines.Restore(EmitMap(emitter, combine, {chunks, offsets}));
}

Sources EmitSort(Emitter& emitter, const op::Sort& sort, SourceId source,
                 int64_t used) {
  const TensorType type = emitter.type(source);
  const Lines lines(emitter, type.shape, sort.axis);
  // The filler sorts last, since its positions are past every real one.
  const Scalar nan = Scalar::FromDouble(type.dtype, NAN);
  const Scalar filler =
      !sort.descending && std::isnan(nan.ToDouble())
          ? nan
          : IdentityOf(sort.descending ? Fn::kMax : Fn::kMin, type.dtype);
  Sources both = {
      lines.Cut(source, filler),
      emitter.Apply({op::Reshape{{1, lines.chunks(), lines.chunk()}},
                     op::Broadcast{lines.shape()}},
                    EmitIota(emitter, lines.chunks() * lines.chunk()))};
  const vertex::Sort order{1, sort.descending};
  if (lines.chunks() == 1 || used <= lines.chunk() / 2) {
    both = EmitBest(emitter, order, both, used);
    return {lines.Restore(both[0]), lines.Restore(both[1])};
  }
  for (int64_t run = 1; run < lines.chunks(); run *= 2) {
    for (int64_t distance = run; distance >= 1; distance /= 2) {
      const op::Reshape pairs{{lines.count() * lines.chunks() / (2 * distance),
                               2, distance, lines.chunk()}};
      for (SourceId& one : both) {
        one =
            Regroup(emitter, emitter.Apply(pairs, one), 1, 3, distance == run);
      }
      both = EmitAlongLast(emitter, order, both);
      for (SourceId& one : both)
        one = Regroup(emitter, one, 3, 1, distance == run);
    }
  }
  return {lines.Restore(both[0]), lines.Restore(both[1])};
}

SourceId EmitCustom(Emitter& emitter, const op::Custom& custom,
                    const Sources& operands) {
  TensorType type = emitter.type(operands[0]);
  type.shape.back() = custom.width;
  const int64_t rows = type.elements() / custom.width;
  // All operands are cut alike, so that a tile has the same rows of each.
  const Layout first =
      emitter.Rotated(Spread(emitter, {rows, emitter.shape(operands[0]).back()},
                             Permutation::Identity(2), {1}));
  auto layout = [&](int64_t width) {
    Layout own = first;
    own.axes[1] = {{0, width, first.axes[1][0].tile}};
    return own;
  };
  Compute compute{vertex::Custom{custom.vertex, custom.parameters}};
  for (const SourceId operand : operands) {
    const int64_t width = emitter.shape(operand).back();
    compute.inputs.push_back(emitter.Fetch(
        EmitView(emitter, op::Reshape{{rows, width}}, operand), layout(width)));
  }
  const BufferId result = emitter.NewBuffer(BufferKind::kActivation, type.dtype,
                                            layout(custom.width));
  compute.outputs = {result};
  emitter.EndStep(std::move(compute));
  return emitter.Apply(op::Reshape{type.shape}, emitter.Read(result));
}

}  // namespace tilewright
