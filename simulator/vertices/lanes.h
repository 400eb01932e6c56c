// Converts between stored elements and lanes. A lane is an element widened for
// arithmetic to float, double, int64_t or uint64_t: an f16 takes two bytes in
// tile memory, but is computed on as a float.

#pragma once

#include <cmath>
#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "ir/dtype.h"
#include "ir/expr.h"
#include "simulator/vertices/operand.h"

namespace tilewright {

// Calls visit(T()), where T is the lane type that holds `type`.
template <typename Visitor>
decltype(auto) WithLane(DType type, Visitor visit) {
  if (type == DType::kF64) return visit(double{});
  if (IsFloat(type)) return visit(float{});
  if (type == DType::kU64) return visit(uint64_t{});
  return visit(int64_t{});
}

// Whether elements are stored just as their lanes hold them.
constexpr bool IsLane(DType type) {
  return type == DType::kF32 || BitsOf(type) == 64;
}
constexpr int64_t LaneBytes(DType type) {
  return IsFloat(type) && type != DType::kF64 ? 4 : 8;
}

// The value of an integer type's sign bit, or zero if it has none.
constexpr int64_t SignBit(DType type) {
  return IsSigned(type) ? int64_t{1} << (BitsOf(type) - 1) : 0;
}

// Convert elements to lanes and back. Storing rounds floats and wraps integers.
void Load(DType type, const std::byte* elements, int64_t count, void* lanes);
void Store(DType type, const void* lanes, int64_t count, std::byte* elements);

// Rounds or wraps lanes in place to values that `type` can represent.
void RoundTo(DType type, void* lanes, int64_t count);

// Returns the operand as a dense array of lanes, copying only if it must.
template <typename T>
const T* LanesOf(const Operand& operand, const DenseForm& form,
                 Scratch& scratch) {
  const std::byte* elements = form.Read(operand, scratch);
  if (IsLane(operand.dtype())) return reinterpret_cast<const T*>(elements);
  T* lanes = scratch.Array<T>(operand.elements());
  Load(operand.dtype(), elements, operand.elements(), lanes);
  return lanes;
}

// Writes lanes with the strides `dense` to the operand.
void StoreLanes(const void* lanes, const Dims& dense, const Operand& operand,
                Scratch& scratch);

// The type in which arithmetic on T wraps, since signed overflow is undefined.
template <typename T>
using Wrapping = std::conditional_t<std::is_integral_v<T>, uint64_t, T>;

// Calls visit(combine), where combine(a, b) is `fn`: add, mul, max or min.
template <typename T, typename Visitor>
void WithCombiner(Fn fn, Visitor visit) {
  using W = Wrapping<T>;
  switch (fn) {
    case Fn::kAdd:
      return visit(
          [](T a, T b) { return static_cast<T>(static_cast<W>(a) + b); });
    case Fn::kMul:
      return visit(
          [](T a, T b) { return static_cast<T>(static_cast<W>(a) * b); });
    case Fn::kMax:
      return visit([](T a, T b) { return a > b || std::isnan(a) ? a : b; });
    default:
      return visit([](T a, T b) { return a < b || std::isnan(a) ? a : b; });
  }
}

}  // namespace tilewright
