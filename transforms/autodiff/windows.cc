#include "transforms/autodiff/windows.h"

#include <vector>

#include "support/arithmetic.h"
#include "transforms/autodiff/views.h"

namespace tilewright::autodiff {
namespace {

// Each tap is an operand of a map, and one fused map takes only so many.
constexpr int64_t kMaxTaps = 7;

// A window along one axis.
struct Line {
  int axis;
  int64_t size;
  int64_t stride;
  int64_t dilation;

  Value Reduce(Fn fn, Value x) const {
    const Dims ones(x.rank(), 1);
    op::Window window{fn, ones, ones, ones};
    window.sizes[axis] = size;
    window.strides[axis] = stride;
    window.dilations[axis] = dilation;
    return x.builder().Add(window, {x});
  }

  // The elements that stand at `tap` in windows whose results have `shape`.
  op::Slice Tap(int64_t tap, const Dims& shape) const {
    op::Slice slice = SliceOf(Box{Dims(shape.size()), shape});
    slice.starts[axis] = tap * dilation;
    slice.steps[axis] = stride;
    return slice;
  }
};

// The last axis comes first, which keeps the order of ties row-major.
std::vector<Line> LinesOf(const op::Window& window) {
  std::vector<Line> lines;
  for (int axis = static_cast<int>(window.sizes.size()); axis-- > 0;) {
    if (window.sizes[axis] == 1 && window.strides[axis] == 1) continue;
    lines.push_back({axis, window.sizes[axis], window.strides[axis],
                     window.dilations[axis]});
  }
  return lines;
}

Value SpreadAlong(const Line& line, Value g, int64_t length) {
  Dims shape = g.shape();
  const int64_t count = shape[line.axis];
  if (line.dilation == 1 && (line.stride == line.size || count == 1) &&
      g.rank() < kMaxRank) {
    // Windows that lie side by side need only views.
    Dims runs = shape;
    runs.insert(runs.begin() + line.axis + 1, line.size);
    shape[line.axis] *= line.size;
    const op::Slice covered = SliceOf(Box{Dims(shape.size()), shape});
    g = Reshape(BroadcastTo(Unsqueeze(g, line.axis + 1), runs), shape);
    shape[line.axis] = length;
    return Unslice(g, covered, shape);
  }
  const op::Slice last = line.Tap(line.size - 1, shape);
  shape[line.axis] = length + last.starts[line.axis];
  g = Unslice(g, last, shape);
  if (line.size == 1) return g;
  return Line{line.axis, line.size, 1, line.dilation}.Reduce(Fn::kAdd, g);
}

// The extreme of a long line is that of its two halves, which may overlap.
void AppendShortLines(const Line& line, std::vector<Line>& lines) {
  if (line.size <= kMaxTaps) {
    lines.push_back(line);
    return;
  }
  const int64_t half = CeilDiv(line.size, 2);
  AppendShortLines({line.axis, half, 1, line.dilation}, lines);
  lines.push_back(
      {line.axis, 2, line.stride, (line.size - half) * line.dilation});
}

Value SendAlong(const Line& line, Value x, Value y, Value g) {
  Builder& builder = x.builder();
  auto number = [&](int64_t tap) {
    return Full(builder, Scalar::FromInt(DType::kI32, tap));
  };
  Value first = number(line.size - 1);
  for (int64_t tap = line.size - 1; tap-- > 0;) {
    const Value elements = builder.Add(line.Tap(tap, y.shape()), {x});
    first = Select(Equal(elements, y), number(tap), first);
  }
  Value total;
  for (int64_t tap = 0; tap < line.size; ++tap) {
    Accumulate(total, Unslice(Where(Equal(first, number(tap)), g),
                              line.Tap(tap, y.shape()), x.shape()));
  }
  return total;
}

}  // namespace

Value SpreadOverWindows(const op::Window& window, Value g, const Dims& shape) {
  for (const Line& line : LinesOf(window)) {
    g = SpreadAlong(line, g, shape[line.axis]);
  }
  return g;
}

Value SendToFirstExtremes(const op::Window& window, Value x, Value y, Value g) {
  std::vector<Line> lines;
  for (const Line& line : LinesOf(window)) AppendShortLines(line, lines);
  Values stages = {x};
  for (size_t i = 0; i + 1 < lines.size(); ++i) {
    stages.push_back(lines[i].Reduce(window.fn, stages.back()));
  }
  stages.push_back(y);
  for (size_t i = lines.size(); i-- > 0;) {
    g = SendAlong(lines[i], stages[i], stages[i + 1], g);
  }
  return g;
}

}  // namespace tilewright::autodiff
