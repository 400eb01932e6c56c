// The argument of every gradient rule (a Site), and helpers that rules share.
// Throughout, a default-constructed Value is a gradient known to be zero.

#pragma once

#include <cstddef>
#include <optional>
#include <string_view>
#include <vector>

#include "ir/compose.h"  // IWYU pragma: export

namespace tilewright::autodiff {

inline bool CarriesGradient(DType type) {
  return IsFloat(type) && type != DType::kF8E8M0;
}

// A forward op being differentiated. Its rule returns a gradient for each
// operand, or for the first few, and may leave out those that are not wanted.
struct Site {
  Origin origin;
  Values operands;
  // Whether each operand depends on a value whose gradient was asked for.
  std::vector<bool> varies;
  Values results;
  Values gradients;  // Of the results. At least one is not zero.

  Builder& builder() const { return operands.front().builder(); }
  bool wants(size_t operand) const {
    return varies[operand] && CarriesGradient(operands[operand].dtype());
  }

  // Fails the builder with an error that names the node.
  Values Refuse(std::string_view reason) const;
};

inline bool IsZero(Value gradient) { return gradient == Value(); }

inline Value Zeros(Builder& builder, const TensorType& type) {
  return Full(builder, Scalar::FromInt(type.dtype, 0), type.shape);
}

// Returns `gradient`, or explicit zeros of the type of `x` if it IsZero.
inline Value OrZeros(Value gradient, Value x) {
  return IsZero(gradient) ? Zeros(x.builder(), x.type()) : gradient;
}

// Masking by select. Unlike multiplying by a mask, it stops NaN and infinity.
inline Value Where(Value mask, Value x) { return Select(mask, x, Like(x, 0)); }
inline Value Unless(Value mask, Value x) { return Select(mask, Like(x, 0), x); }

// The number in every element, if `x` is a scalar constant or repeats one.
std::optional<double> UniformOf(Value x);

// `total += term`, where either may be a known zero.
void Accumulate(Value& total, Value term);

}  // namespace tilewright::autodiff
