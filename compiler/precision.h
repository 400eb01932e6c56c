// The precisions that a model can be told to run in, and their names.

#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "ir/dtype.h"

namespace tilewright {

enum class Precision : uint8_t { kFp32, kFp16, kBf16, kFp8 };

enum class Fp8Format : uint8_t {
  kHybrid,  // E4M3FNUZ for weights and activations, and E5M2FNUZ for gradients.
  kE4M3,
  kE5M2,
};

constexpr std::optional<Precision> ParsePrecision(std::string_view name) {
  if (name == "fp32") return Precision::kFp32;
  if (name == "fp16") return Precision::kFp16;
  if (name == "bf16") return Precision::kBf16;
  if (name == "fp8") return Precision::kFp8;
  return std::nullopt;
}

constexpr std::string_view NameOf(Precision precision) {
  return precision == Precision::kFp32   ? "fp32"
         : precision == Precision::kFp16 ? "fp16"
         : precision == Precision::kBf16 ? "bf16"
                                         : "fp8";
}

constexpr std::optional<Fp8Format> ParseFp8Format(std::string_view name) {
  if (name == "hybrid") return Fp8Format::kHybrid;
  if (name == "e4m3") return Fp8Format::kE4M3;
  if (name == "e5m2") return Fp8Format::kE5M2;
  return std::nullopt;
}

// The type that activations are stored in.
constexpr DType ActivationType(Precision precision) {
  return precision == Precision::kFp32   ? DType::kF32
         : precision == Precision::kBf16 ? DType::kBF16
                                         : DType::kF16;
}

// The type in which a product takes weights and activations.
constexpr DType FactorType(Precision precision,
                           Fp8Format format = Fp8Format::kHybrid) {
  if (precision != Precision::kFp8) return ActivationType(precision);
  return format == Fp8Format::kE5M2 ? DType::kF8E5M2FNUZ : DType::kF8E4M3FNUZ;
}

// The type in which it takes gradients.
constexpr DType GradientType(Precision precision, Fp8Format format) {
  return FactorType(precision,
                    format == Fp8Format::kHybrid ? Fp8Format::kE5M2 : format);
}

}  // namespace tilewright
