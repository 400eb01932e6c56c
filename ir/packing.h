// Packed tensors. A packed tensor is narrow codes, with a scale and perhaps a
// zero point for each group of them, and stands for (code - zero) * scale. That
// one form covers int8, int4, fp8, block floats and the MX formats.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>

#include "ir/scalar.h"
#include "ir/shape.h"

namespace tilewright {

// The formats that floats can be packed in. docs/quantisation.md defines them.
enum class Packing : uint8_t {
  kInt8,
  kInt4,
  kFp8,
  kBfp8,
  kBfp4,
  kMxfp8,
  kMxfp4,
};

constexpr auto WordsOf(Packing) {
  return std::to_array<std::string_view>(
      {"int8", "int4", "fp8", "bfp8", "bfp4", "mxfp8", "mxfp4"});
}
constexpr std::string_view NameOf(Packing format) {
  return WordsOf(format)[static_cast<size_t>(format)];
}
std::optional<Packing> ParsePacking(std::string_view name);

constexpr bool IsInteger(Packing format) {
  return format == Packing::kInt8 || format == Packing::kInt4;
}
constexpr bool IsBlockFloat(Packing format) {
  return format == Packing::kBfp8 || format == Packing::kBfp4;
}
constexpr bool IsMx(Packing format) {
  return format == Packing::kMxfp8 || format == Packing::kMxfp4;
}
// How many elements share a scale in those.
inline constexpr int64_t kBlockFloatGroup = 16;
inline constexpr int64_t kMxGroup = 32;

// The type of a format's codes. Those of fp8 may be any other fp8 type too.
constexpr DType CodeType(Packing format) {
  using enum DType;
  return std::array{
      kI8, kI4, kF8E4M3FNUZ, kI8, kI4, kF8E4M3FN, kF4E2M1}[static_cast<size_t>(
      format)];
}

// In a list of group sizes, one group that spans the whole axis.
inline constexpr int64_t kWholeAxis = 0;

// The shape of a tensor that has an element for each group. The last group of
// an axis may be short, so [40, 8] in groups of [32, 1] gives [2, 8].
Dims GroupedShape(Dims shape, DimSpan groups);

// An operand that holds the scales or the zero points.
struct PerGroup {
  DType type = DType::kF32;
  Dims groups;  // Their size along each axis.
  TW_FIELDS(PerGroup, type, groups)
};

// How codes become values: (code - zero - zeros[g]) * (scale * scales[g]) in
// f32, rounded to `to`. If `to` is i32, there is no scale, and the codes less
// their zero points have at most 9 bits.
struct Unpacking {
  DType from = DType::kI8;  // Of 8 bits or fewer.
  DType to = DType::kF32;
  int64_t zero = 0;  // One of the codes, so that code can pad the tensor.
  Scalar scale = Scalar::FromDouble(DType::kF32, 1);
  // These are operands of their own, in this order.
  std::optional<PerGroup> scales;
  std::optional<PerGroup> zeros;
  TW_FIELDS(Unpacking, from, to, zero, scale, scales, zeros)

  // How the results of packing in `format` are read.
  static Unpacking Of(Packing format, DType from, PerGroup scales, DType to);

  absl::InlinedVector<PerGroup, 2> operands() const;
  Scalar zero_code() const { return Scalar::FromInt(from, zero); }
  // The block float or MX format that it reads, if it is one.
  std::optional<Packing> block_format() const;
  // For `to` of i32, the largest magnitude that it can give.
  int64_t largest() const;
  // Checks the fields, for codes of this rank.
  absl::Status Verify(int rank) const;
};

// For a conv or matmul that reads packed operands. Their scales and zero points
// are its last operands, the input's first.
struct Unpackings {
  std::optional<Unpacking> input;
  std::optional<Unpacking> weights;
  TW_FIELDS(Unpackings, input, weights)

  const std::optional<Unpacking>& operator[](size_t operand) const {
    return operand == 0 ? input : weights;
  }
  std::optional<Unpacking>& operator[](size_t operand) {
    return operand == 0 ? input : weights;
  }
  size_t CountOf(size_t operand) const {
    const std::optional<Unpacking>& one = (*this)[operand];
    return one ? one->operands().size() : 0;
  }
  size_t count() const { return CountOf(0) + CountOf(1); }
  // The type in which an operand that is stored as `stored` is multiplied.
  DType TypeOf(size_t operand, DType stored) const {
    const std::optional<Unpacking>& one = (*this)[operand];
    return one ? one->to : stored;
  }

  // These take parts of a list that has an item for each of the op's operands.
  template <typename T>
  absl::Span<const T> GroupedIn(absl::Span<const T> all, size_t operand) const {
    return all.last(operand == 0 ? count() : CountOf(1))
        .first(CountOf(operand));
  }
  template <typename T>
  absl::Span<const T> EpilogueIn(absl::Span<const T> all) const {
    return all.subspan(2, all.size() - 2 - count());
  }
};

}  // namespace tilewright
