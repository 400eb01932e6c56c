#include "simulator/vertices/lanes.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "ir/minifloat.h"
#include "simulator/kernels/dispatch.h"

namespace tilewright {
namespace {

int64_t MaskOf(DType type) { return (int64_t{1} << BitsOf(type)) - 1; }

// Null for the float types of one byte that have no NaN or no sign.
const ByteFloat* FormatOf(DType type) {
  static constexpr ByteFloat kE4M3 = {3, 7, 0x7e, 0x7f, 0x7f, true};
  static constexpr ByteFloat kE5M2 = {2, 15, 0x7b, 0x7c, 0x7e, true};
  static constexpr ByteFloat kE4M3Uz = {3, 8, 0x7f, 0x80, 0x80, false};
  static constexpr ByteFloat kE5M2Uz = {2, 16, 0x7f, 0x80, 0x80, false};
  return type == DType::kF8E4M3FN     ? &kE4M3
         : type == DType::kF8E5M2     ? &kE5M2
         : type == DType::kF8E4M3FNUZ ? &kE4M3Uz
         : type == DType::kF8E5M2FNUZ ? &kE5M2Uz
                                      : nullptr;
}

// The value of each code of a float type of one byte.
const std::array<float, 256>& ValuesOf(DType type) {
  static const auto all = [] {
    std::array<std::array<float, 256>, kDTypes.size()> tables{};
    for (const DTypeInfo& info : kDTypes) {
      if (!IsFloat(info.type) || info.bits > 8) continue;
      for (uint32_t code = 0; code < 256; ++code) {
        tables[static_cast<size_t>(info.type)][code] =
            static_cast<float>(DecodeMinifloat(info.type, code));
      }
    }
    return tables;
  }();
  return all[static_cast<size_t>(type)];
}

}  // namespace

void Load(DType type, const std::byte* elements, int64_t count, void* lanes) {
  if (IsLane(type)) {
    std::memmove(lanes, elements, count * BytesOf(type));
    return;
  }
  if (type == DType::kF16)
    return BestKernels().from_half(elements, lanes, count);
  if (type == DType::kBF16)
    return BestKernels().from_bfloat(elements, lanes, count);
  if (!IsFloat(type)) {
    return BestKernels().load_integers(elements, BytesOf(type), SignBit(type),
                                       static_cast<int64_t*>(lanes), count);
  }
  const auto* codes = reinterpret_cast<const uint8_t*>(elements);
  auto* values = static_cast<float*>(lanes);
  if (const ByteFloat* format = FormatOf(type))
    return BestKernels().from_byte_float(*format, codes, values, count);
  const std::array<float, 256>& table = ValuesOf(type);
  std::transform(codes, codes + count, values,
                 [&](uint8_t code) { return table[code]; });
}

void Store(DType type, const void* lanes, int64_t count, std::byte* elements) {
  if (IsLane(type)) {
    std::memmove(elements, lanes, count * BytesOf(type));
    return;
  }
  if (type == DType::kF16) return BestKernels().to_half(lanes, elements, count);
  if (type == DType::kBF16)
    return BestKernels().to_bfloat(lanes, elements, count);
  if (!IsFloat(type)) {
    return BestKernels().store_integers(static_cast<const int64_t*>(lanes),
                                        BytesOf(type), MaskOf(type), elements,
                                        count);
  }
  const auto* values = static_cast<const float*>(lanes);
  auto* codes = reinterpret_cast<uint8_t*>(elements);
  if (const ByteFloat* format = FormatOf(type))
    return BestKernels().to_byte_float(*format, values, codes, count);
  std::transform(values, values + count, codes,
                 [&](float value) { return EncodeMinifloat(type, value); });
}

void RoundTo(DType type, void* lanes, int64_t count) {
  if (IsLane(type)) return;
  if (!IsFloat(type)) {
    return BestKernels().wrap(static_cast<int64_t*>(lanes), MaskOf(type),
                              SignBit(type), count);
  }
  if (type == DType::kF16)
    return BestKernels().round_to_half(static_cast<float*>(lanes), count);
  constexpr int64_t kRun = 256;
  alignas(8) std::array<std::byte, kRun * 4> elements;
  for (int64_t done = 0; done < count; done += kRun) {
    std::byte* run = static_cast<std::byte*>(lanes) + done * LaneBytes(type);
    Store(type, run, std::min(kRun, count - done), elements.data());
    Load(type, elements.data(), std::min(kRun, count - done), run);
  }
}

void StoreLanes(const void* lanes, const Dims& dense, const Operand& operand,
                Scratch& scratch) {
  const auto* elements = static_cast<const std::byte*>(lanes);
  if (!IsLane(operand.dtype())) {
    std::byte* narrow = scratch.Bytes(operand.geometry->type.bytes());
    Store(operand.dtype(), lanes, operand.elements(), narrow);
    elements = narrow;
  }
  DenseForm(operand, dense).Write(elements, operand);
}

}  // namespace tilewright
