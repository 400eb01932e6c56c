#include "transforms/spread_point_input.h"

#include <algorithm>
#include <optional>

#include "ir/compose.h"
#include "transforms/remove_dead.h"

namespace tilewright {
namespace {

// The tap that each output along axis `at` meets, or zero for none.
Value TapsOf(const ConvAxis& axis, Value w, int at, int64_t outputs) {
  const auto& [input, kernel, output] = axis;
  const Scalar zero = Scalar::FromInt(w.dtype(), 0);
  op::Pad pad{Dims(w.rank()), Dims(w.rank()), Dims(w.rank()), zero};
  pad.low[at] = kernel.pad_low;
  pad.high[at] = kernel.pad_high;
  pad.interior[at] = kernel.dilation - 1;
  w = Slice(w, at, kernel.truncate_low, kernel.TruncatedSize(w.dim(at)));
  w = w.builder().Add(pad, {w});
  if (!kernel.flip) w = Reverse(w, {at});
  // Output o now meets element first + o * stride.
  const int64_t first = w.dim(at) - 1 + output.truncate_low -
                        (input.flip ? input.pad_high : input.pad_low);
  pad.low[at] = std::max<int64_t>(0, -first);
  pad.high[at] = std::max<int64_t>(
      0, first + (outputs - 1) * output.stride + 1 - w.dim(at));
  return Slice(Pad(w, pad.low, pad.high, zero), at, first + pad.low[at],
               outputs, output.stride);
}

// None where no axis from `index` on is a point. `shape` is the result's.
std::optional<Value> AddSpread(op::Conv conv, int index, Value x, Value w,
                               const Dims& shape) {
  for (; index < std::ssize(conv.axes); ++index) {
    const ConvAxis axis = conv.axes[index];
    const int at = index + 2;
    const int64_t outputs =
        shape[at] - axis.output.pad_low - axis.output.pad_high;
    const int64_t taps = axis.kernel.TruncatedSize(w.dim(at));
    // With many more outputs than taps, the new weights would be mostly zeros.
    if (axis.input.TruncatedSize(x.dim(at)) != 1 || taps < 2 || outputs < 2 ||
        outputs > 2 * taps) {
      continue;
    }
    Dims weights = w.shape();
    Dims together = shape;
    weights[0] = together[1] *= outputs;
    weights[at] = together[at] = 1;
    w = Reshape(MoveAxis(TapsOf(axis, w, at, outputs), at, 1), weights);
    x = Slice(x, at, axis.input.truncate_low, 1);
    conv.axes[index] = {};
    std::optional<Value> y = AddSpread(conv, index + 1, x, w, together);
    if (!y) y = x.builder().Add(conv, {x, w});
    Dims apart = shape;
    apart.erase(apart.begin() + at);
    apart.insert(apart.begin() + 2, outputs);
    Dims low(shape.size());
    Dims high(shape.size());
    low[at] = axis.output.pad_low;
    high[at] = axis.output.pad_high;
    return Pad(MoveAxis(Reshape(*y, apart), 2, at), low, high,
               Scalar::FromInt(y->dtype(), 0));
  }
  return std::nullopt;
}

}  // namespace

absl::StatusOr<Graph> SpreadPointInput(const Graph& graph) {
  auto rule = [&](const Op& op, Rewriter& rewriter) -> std::optional<Values> {
    const auto* conv = op.As<op::Conv>();
    if (conv == nullptr || !conv->epilogue.empty()) return std::nullopt;
    const std::optional<Value> result =
        AddSpread(*conv, 0, rewriter[op.operands[0]], rewriter[op.operands[1]],
                  graph.type(op.results[0]).shape);
    return result ? std::optional(Values{*result}) : std::nullopt;
  };
  return RewriteAndRemoveDead(graph, rule);
}

}  // namespace tilewright
