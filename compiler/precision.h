// The precisions that a model can be told to run in, and their names.

#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>

#include "ir/dtype.h"
#include "ir/packing.h"

namespace tilewright {

enum class Precision : uint8_t { kFp32, kFp16, kBf16, kFp8, kBfp8, kBfp4 };

enum class Fp8Format : uint8_t {
  kHybrid,  // E4M3FNUZ for weights and activations, and E5M2FNUZ for gradients.
  kE4M3,
  kE5M2,
};

constexpr auto WordsOf(Precision) {
  return std::to_array<std::string_view>(
      {"fp32", "fp16", "bf16", "fp8", "bfp8", "bfp4"});
}

constexpr std::string_view NameOf(Precision precision) {
  return WordsOf(precision)[static_cast<size_t>(precision)];
}

constexpr std::optional<Precision> ParsePrecision(std::string_view name) {
  for (size_t i = 0; i < WordsOf(Precision()).size(); ++i) {
    if (WordsOf(Precision())[i] == name) return static_cast<Precision>(i);
  }
  return std::nullopt;
}

// The block floats that a precision packs weights and activations in, if any.
constexpr std::optional<Packing> PackingOf(Precision precision) {
  if (precision == Precision::kBfp8) return Packing::kBfp8;
  if (precision == Precision::kBfp4) return Packing::kBfp4;
  return std::nullopt;
}

constexpr std::optional<Fp8Format> ParseFp8Format(std::string_view name) {
  if (name == "hybrid") return Fp8Format::kHybrid;
  if (name == "e4m3") return Fp8Format::kE4M3;
  if (name == "e5m2") return Fp8Format::kE5M2;
  return std::nullopt;
}

// The type that activations are stored in, or that they unpack to.
constexpr DType ActivationType(Precision precision) {
  return precision == Precision::kFp32                           ? DType::kF32
         : precision == Precision::kBf16 || PackingOf(precision) ? DType::kBF16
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
