// Formulas on a builder's values, with numpy's broadcasting and negative axes.
// Views that would change nothing are not added. Errors stick to the builder.

#pragma once

#include <cstdint>
#include <optional>

#include "absl/types/span.h"
#include "ir/builder.h"  // IWYU pragma: export

namespace tilewright {

// Constants.
Value Full(Builder& builder, Scalar value, Dims shape = {});
// A scalar of the element type of `like`.
Value Like(Value like, double value);
Value Int64s(Builder& builder, absl::Span<const int64_t> values);
// Each element's i64 position along `axis`.
Value Iota(Builder& builder, const Dims& shape, int64_t axis);

// An axis of `x` counted from the front.
int64_t AxisOf(Value x, int64_t axis);

// Views.
Value Reshape(Value x, Dims shape);
// Axis i of the result is axis `sources[i]`.
Value Transpose(Value x, const Dims& sources);
Value MoveAxis(Value x, int64_t from, int64_t to);
Value BroadcastTo(Value x, const Dims& shape);
// Inserts an axis of size one, where `axis` counts in the result.
Value Unsqueeze(Value x, int64_t axis);
// Removes axes of size one.
Value Squeeze(Value x, DimSpan axes);
// `size` elements along `axis`, from `start`. The step is positive.
Value Slice(Value x, int64_t axis, int64_t start, int64_t size,
            int64_t step = 1);
Value Reverse(Value x, DimSpan axes);
// Negative counts cut.
Value Pad(Value x, Dims low, Dims high, Scalar value);
Value Concat(absl::Span<const Value> parts, int64_t axis);
Values Split(Value x, int64_t axis, DimSpan sizes);
// The same in any number of dimensions. The windows may come in any order, but
// must cover the whole exactly once. Part i lies at `origins[i]`, so four
// [2, 2] parts at {0, 0}, {0, 2}, {2, 0} and {2, 2} make a [4, 4].
Value ConcatWindows(absl::Span<const Value> parts, Dims shape,
                    absl::Span<const Dims> origins);
Values SplitWindows(Value x, std::vector<Box> windows);

// Elementwise.
Value Apply(Fn fn, absl::Span<const Value> operands);
Value Cast(Value x, DType to);
Value Bitcast(Value x, DType to);
// From f32 to f16 or bf16. `key` is a u64 scalar.
Value StochasticCast(Value x, DType to, Value key);
inline Value Select(Value condition, Value yes, Value no) {
  return Apply(Fn::kSelect, {condition, yes, no});
}
inline Value operator-(Value x) { return Apply(Fn::kNeg, {x}); }
inline Value Not(Value x) { return Apply(Fn::kNot, {x}); }
inline Value Abs(Value x) { return Apply(Fn::kAbs, {x}); }
inline Value Exp(Value x) { return Apply(Fn::kExp, {x}); }
inline Value Log(Value x) { return Apply(Fn::kLog, {x}); }
inline Value Sqrt(Value x) { return Apply(Fn::kSqrt, {x}); }
inline Value Floor(Value x) { return Apply(Fn::kFloor, {x}); }

// Either operand may be a number, which takes the other's element type.
#define TW_BINARY(name, fn)                                             \
  inline Value name(Value a, Value b) { return Apply(Fn::fn, {a, b}); } \
  inline Value name(Value a, double b) { return name(a, Like(a, b)); }  \
  inline Value name(double a, Value b) { return name(Like(b, a), b); }
TW_BINARY(operator+, kAdd)
TW_BINARY(operator-, kSub)
TW_BINARY(operator*, kMul)
TW_BINARY(operator/, kDiv)
TW_BINARY(operator%, kRem)
TW_BINARY(operator&, kAnd)
TW_BINARY(operator|, kOr)
TW_BINARY(Pow, kPow)
TW_BINARY(Max, kMax)
TW_BINARY(Min, kMin)
TW_BINARY(Equal, kEq)
TW_BINARY(Less, kLt)
TW_BINARY(LessEqual, kLe)
#undef TW_BINARY

// Reduced axes stay, with size one.
Value Reduce(Fn fn, Value x, DimSpan axes);
Value Mean(Value x, DimSpan axes);

// numpy's matmul: vectors are promoted, and leading axes broadcast.
Value Matmul(Value a, Value b);
// numpy's take: the axes of `indices`, of any integer type, replace `axis`.
Value Take(Value x, Value indices, int64_t axis);

}  // namespace tilewright
