// One element of any type, and the conversions between types.

#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "ir/dtype.h"
#include "support/fields.h"

namespace tilewright {

struct Scalar {
  DType type = DType::kF32;
  uint64_t bits = 0;  // As stored in a tensor, in the low bits.
  TW_FIELDS(Scalar, type, bits)

  // Floats round to nearest. Integers drop the fraction and then wrap, and take
  // NaN as zero. A bool is whether the value is not zero.
  static Scalar FromDouble(DType type, double value);
  static Scalar FromInt(DType type, int64_t value);

  // The finite extremes of a type.
  static Scalar Lowest(DType type);
  static Scalar Highest(DType type);

  // Reads what ToString writes.
  static std::optional<Scalar> Parse(DType type, std::string_view text);

  double ToDouble() const;
  // A u64 keeps its bits.
  int64_t ToInt() const;
  Scalar Cast(DType to) const;

  // The shortest text that reads back the same, without the type.
  std::string ToString() const;
};

}  // namespace tilewright
