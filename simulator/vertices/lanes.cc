#include "simulator/vertices/lanes.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "ir/minifloat.h"
#include "simulator/kernels/dispatch.h"

namespace tilewright {
namespace {

// Calls visit(U()), where U is the unsigned type of an element under 64 bits.
template <typename Visitor>
void WithBits(DType type, Visitor visit) {
  if (BytesOf(type) == 1) return visit(uint8_t{});
  if (BytesOf(type) == 2) return visit(uint16_t{});
  visit(uint32_t{});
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
  WithBits(type, [&]<typename U>(U) {
    const auto* codes = reinterpret_cast<const U*>(elements);
    if (IsFloat(type)) {
      const std::array<float, 256>& values = ValuesOf(type);
      std::transform(codes, codes + count, static_cast<float*>(lanes),
                     [&](U code) { return values[code]; });
      return;
    }
    const int64_t sign = IsSigned(type) ? int64_t{1} << (BitsOf(type) - 1) : 0;
    std::transform(codes, codes + count, static_cast<int64_t*>(lanes),
                   [&](U code) { return (code ^ sign) - sign; });
  });
}

void Store(DType type, const void* lanes, int64_t count, std::byte* elements) {
  if (IsLane(type)) {
    std::memmove(elements, lanes, count * BytesOf(type));
    return;
  }
  if (type == DType::kF16) return BestKernels().to_half(lanes, elements, count);
  if (type == DType::kBF16)
    return BestKernels().to_bfloat(lanes, elements, count);
  WithBits(type, [&]<typename U>(U) {
    auto* codes = reinterpret_cast<U*>(elements);
    if (IsFloat(type)) {
      std::ranges::transform(
          absl::MakeSpan(static_cast<const float*>(lanes), count), codes,
          [&](float value) { return EncodeMinifloat(type, value); });
      return;
    }
    const int64_t mask = (int64_t{1} << BitsOf(type)) - 1;
    std::ranges::transform(
        absl::MakeSpan(static_cast<const int64_t*>(lanes), count), codes,
        [&](int64_t value) { return value & mask; });
  });
}

void RoundTo(DType type, void* lanes, int64_t count) {
  if (IsLane(type)) return;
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
