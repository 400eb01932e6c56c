// The element types of tensors (dtypes), with their names, kinds and sizes.

#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>

namespace tilewright {

// X(enumerator, name, kind, bits). A Tensor holds types under 8 bits one to a
// byte, and a device packs them.
// Saved programs hold the positions, so new types go at the end.
#define TW_DTYPES(X)                      \
  X(kBool, "bool", kBool, 1)              \
  X(kI2, "i2", kSigned, 2)                \
  X(kI4, "i4", kSigned, 4)                \
  X(kI8, "i8", kSigned, 8)                \
  X(kI16, "i16", kSigned, 16)             \
  X(kI32, "i32", kSigned, 32)             \
  X(kI64, "i64", kSigned, 64)             \
  X(kU2, "u2", kUnsigned, 2)              \
  X(kU4, "u4", kUnsigned, 4)              \
  X(kU8, "u8", kUnsigned, 8)              \
  X(kU16, "u16", kUnsigned, 16)           \
  X(kU32, "u32", kUnsigned, 32)           \
  X(kU64, "u64", kUnsigned, 64)           \
  X(kF4E2M1, "f4e2m1", kFloat, 4)         \
  X(kF8E4M3FN, "f8e4m3fn", kFloat, 8)     \
  X(kF8E4M3FNUZ, "f8e4m3fnuz", kFloat, 8) \
  X(kF8E5M2, "f8e5m2", kFloat, 8)         \
  X(kF8E5M2FNUZ, "f8e5m2fnuz", kFloat, 8) \
  X(kF8E8M0, "f8e8m0", kFloat, 8)         \
  X(kBF16, "bf16", kFloat, 16)            \
  X(kF16, "f16", kFloat, 16)              \
  X(kF32, "f32", kFloat, 32)              \
  X(kF64, "f64", kFloat, 64)

enum class DType : uint8_t {
#define TW_ENUMERATOR(enumerator, ...) enumerator,
  TW_DTYPES(TW_ENUMERATOR)
#undef TW_ENUMERATOR
};

enum class DTypeKind : uint8_t { kBool, kSigned, kUnsigned, kFloat };

struct DTypeInfo {
  DType type;
  std::string_view name;
  DTypeKind kind;
  int bits;
};

inline constexpr std::array kDTypes = {
#define TW_INFO(enumerator, name, kind, bits) \
  DTypeInfo{DType::enumerator, name, DTypeKind::kind, bits},
    TW_DTYPES(TW_INFO)
#undef TW_INFO
};

constexpr const DTypeInfo& Info(DType type) {
  return kDTypes[static_cast<size_t>(type)];
}
constexpr int BitsOf(DType type) { return Info(type).bits; }
constexpr int64_t BytesOf(DType type) { return (BitsOf(type) + 7) / 8; }
// What an element takes on a device, and what `count` of them take side by
// side: three i4 take two bytes.
constexpr int64_t PackedBits(DType type) {
  return type == DType::kBool ? 8 : BitsOf(type);
}
constexpr int64_t PackedBytes(DType type, int64_t count) {
  return (count * PackedBits(type) + 7) / 8;
}
constexpr bool IsFloat(DType type) {
  return Info(type).kind == DTypeKind::kFloat;
}
constexpr bool IsSigned(DType type) {
  return Info(type).kind == DTypeKind::kSigned;
}
constexpr bool IsInteger(DType type) {
  return IsSigned(type) || Info(type).kind == DTypeKind::kUnsigned;
}
constexpr bool IsFp8(DType type) { return IsFloat(type) && BitsOf(type) == 8; }
// f16 or bf16.
constexpr bool IsHalf(DType type) {
  return IsFloat(type) && BitsOf(type) == 16;
}

constexpr std::optional<DType> ParseDType(std::string_view name) {
  for (const DTypeInfo& info : kDTypes) {
    if (info.name == name) return info.type;
  }
  return std::nullopt;
}

template <typename Sink>
void AbslStringify(Sink& sink, DType type) {
  sink.Append(Info(type).name);
}

// The float in which values of `type` are summed or updated.
constexpr DType WideType(DType type) {
  return type == DType::kF64 ? type : DType::kF32;
}

}  // namespace tilewright
