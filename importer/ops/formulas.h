// IR-building helpers that several families of op importers share.

#pragma once

#include <cstdint>
#include <optional>

#include "absl/types/span.h"
#include "importer/node.h"
#include "ir/wide.h"  // IWYU pragma: export

namespace tilewright::importer {

// The longest axis that is given a table of positions or weights.
inline constexpr int64_t kMaxTableSize = int64_t{1} << 24;
// The most taps of a filter along an axis, where each takes ops of its own.
inline constexpr int64_t kMaxTaps = int64_t{1} << 16;

// A constant vector.
Value Vector(Builder& builder, DType type, absl::Span<const double> values);
// A tensor of `shape` that holds one number.
Value Filled(Builder& builder, DType type, double value,
             const Dims& shape = {});

// Sizes `begin` to `end` of a shape, or as many of them as there are.
Dims SubShape(Value x, int64_t begin, int64_t end = kMaxRank);
// Adds axes of size one, so that the result has `rank` axes and those of `x`
// start at `axis`. With axis 1 and rank 4, [C] becomes [1, C, 1, 1].
Value AlignAt(Value x, int64_t axis, int64_t rank);
// Reshapes to a matrix, splitting at `axis`: [2, 3, 4] at 1 becomes [2, 12].
Value Flatten(Value x, int64_t axis);
// Pads one axis. Negative counts cut.
Value PadAxis(Value x, int64_t axis, int64_t low, int64_t high, Scalar value);
// Repeats each element along `axis`.
Value Repeat(Value x, int64_t axis, int64_t times);
// Resolves negative `axes` of `x`. An empty list means all axes.
Dims AxesOrAll(const Node& node, Value x, DimSpan axes);

// Folds one or more operands from the left.
Value Combine(Fn fn, const Values& operands);
Value Clamp(Value x, double low, double high);
Value IsNan(Value x);
Value Sigmoid(Value x);
Value Tanh(Value x);
Value Softplus(Value x);
Value Softsign(Value x);
Value LeakyRelu(Value x, double alpha);
Value ThresholdedRelu(Value x, double alpha);
Value Elu(Value x, double alpha);
Value HardSigmoid(Value x, double alpha, double beta);
Value Gelu(Value x, bool by_tanh);
Value Softmax(Value x, int64_t axis);
// Casts a float, clamping out-of-range values to the range of `to`.
Value SaturatingCast(Value x, DType to);

// The mean, x - mean and the variance, all in f32 at least. Centring first
// keeps the variance accurate where the mean is large.
struct Moments {
  Value mean;
  Value centred;
  Value variance;
};
Moments MomentsOf(Value x, DimSpan axes);
// From [batch, channels, ...] to [batch, groups, channels / groups, ...].
Value InGroups(const Node& node, Value x, int64_t groups);

// Matmul(a, b) * factor. In f16 it doesn't overflow unless the result does.
Value ScaledMatmul(Value a, Value b, double factor);
// What a Gemm node gives.
Value Gemm(Node& node);

// Keys's cubic interpolation kernel, for distances in [0, 1] and in [1, 2].
template <typename T>
T NearCubic(T distance, double a) {
  return ((a + 2) * distance - (a + 3)) * distance * distance + 1;
}
template <typename T>
T FarCubic(T distance, double a) {
  return a * (distance - 1) * (distance - 2) * (distance - 2);
}

// The i64 position of the greatest (Fn::kMax) or least element. The axis stays.
Value ArgExtreme(Fn fn, Value x, int64_t axis, bool last = false);

// Take, for positions that are known and in range. It is a view where they are
// evenly spaced.
Value TakeKnown(Value x, DimSpan positions, int64_t axis);
// op::Gather and op::Scatter on tensors of any rank. The first `batch` axes of
// `x` and `indices` are shared, and the next axis of `x` is indexed. Updates
// and gathered rows have the shape of `indices`, then the rest of that of `x`.
Value GatherRows(Value x, Value indices, int64_t batch);
Value ScatterRows(Value x, Value indices, Value updates, int64_t batch,
                  std::optional<Fn> fn = std::nullopt);

}  // namespace tilewright::importer
