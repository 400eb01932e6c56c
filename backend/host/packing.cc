// Packing and unpacking. Loading a model packs its weights with these too.

#include <algorithm>
#include <bit>
#include <cmath>

#include "backend/host/kernels.h"
#include "ir/minifloat.h"

namespace tilewright::host {
namespace {

constexpr int kExponentBias = 127;  // Of f32 and of e8m0.
constexpr int kFractionBits = 23;

// Calls visit(element, group) with the row-major positions of each element and
// of its group.
template <typename Visitor>
void ForEachElement(const Dims& shape, const Dims& groups, Visitor visit) {
  if (Product(shape) == 0) return;
  const Dims strides = RowMajorStrides(GroupedShape(shape, groups));
  // What each position along each axis adds to its group's.
  std::vector<std::vector<int64_t>> offsets(shape.size());
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 1 && axis > 0) continue;
    for (int64_t i = 0; i < shape[axis]; ++i) {
      offsets[axis].push_back(
          groups[axis] == kWholeAxis ? 0 : i / groups[axis] * strides[axis]);
    }
  }
  std::erase(offsets, std::vector<int64_t>());
  int64_t element = 0;
  auto walk = [&](const auto& self, size_t axis, int64_t group) -> void {
    Poll();
    for (const int64_t offset : offsets[axis]) {
      if (axis + 1 == offsets.size()) {
        visit(element++, group + offset);
      } else {
        self(self, axis + 1, group + offset);
      }
    }
  };
  walk(walk, 0, 0);
}

std::vector<float> FloatsOf(const Tensor& x) {
  if (x.dtype() == DType::kF32)
    return {x.As<float>().begin(), x.As<float>().end()};
  const std::vector<double> values = x.ToDoubles();
  return {values.begin(), values.end()};
}

// The scale of a group whose largest magnitude is `most`. A group with an
// infinity or a NaN gets NaN.
Scalar ScaleFor(const op::Pack& op, float most) {
  const DType type = op.scales.type;
  const double top = Scalar::Highest(op.codes).ToDouble();
  if (!std::isfinite(most)) return Scalar::FromDouble(type, NAN);
  if (type != DType::kF8E8M0) {
    Scalar scale = Scalar::FromDouble(type, most / top);
    // Rounding a 16-bit scale down would clip the largest codes.
    if (IsHalf(type) && scale.ToDouble() < most / top) ++scale.bits;
    return scale;
  }
  if (most == 0) return {type, 0};
  int exponent = std::ilogb(most);
  if (!IsBlockFloat(op.format)) exponent -= std::ilogb(top);
  // The MX formats clip what then lies over the largest code.
  if (op.format == Packing::kFp8 && std::ldexp(most, -exponent) > top)
    ++exponent;
  return {type, static_cast<uint64_t>(std::max(exponent + kExponentBias, 0))};
}

// Shifts the significand to the group's exponent, dropping the bits that fall
// off, and rounds what is left to `bits` bits, with ties to even.
int64_t BlockFloatCode(float value, uint64_t shared, int bits) {
  const auto code = std::bit_cast<uint32_t>(std::fabs(value));
  const uint32_t exponent = code >> kFractionBits;
  const uint64_t shift = shared - exponent;
  if (exponent == 0 || shift > kFractionBits) return 0;
  constexpr uint32_t kHidden = 1U << kFractionBits;
  const uint32_t aligned = (kHidden | code % kHidden) >> shift;
  const int cut = kFractionBits + 1 - bits;
  const int64_t magnitude =
      std::min((aligned + (1U << (cut - 1)) - 1 + (aligned >> cut & 1)) >> cut,
               (1U << bits) - 1);
  return value < 0 ? -magnitude : magnitude;
}

}  // namespace

Tensors Compute(const op::Pack& op, Operands in, const Dims& shape) {
  const std::vector<float> values = FloatsOf(in[0]);
  const Dims& groups = op.scales.groups;
  Tensor scales({op.scales.type, GroupedShape(shape, groups)});
  // As integers, magnitudes keep their order, and NaN is the greatest.
  std::vector<uint32_t> most(scales.elements());
  ForEachElement(shape, groups, [&](int64_t i, int64_t group) {
    most[group] =
        std::max(most[group], std::bit_cast<uint32_t>(std::fabs(values[i])));
  });
  for (int64_t group = 0; group < scales.elements(); ++group)
    scales.Set(group, ScaleFor(op, std::bit_cast<float>(most[group])));

  Tensor codes({op.codes, shape});
  auto* bytes = reinterpret_cast<uint8_t*>(codes.mutable_data());
  const int mask = (1 << BitsOf(op.codes)) - 1;
  if (IsBlockFloat(op.format)) {
    const absl::Span<const uint8_t> shared = scales.As<uint8_t>();
    ForEachElement(shape, groups, [&](int64_t i, int64_t group) {
      bytes[i] =
          BlockFloatCode(values[i], shared[group], BitsOf(op.codes) - 1) & mask;
    });
    return {codes, scales};
  }
  const std::vector<float> by = FloatsOf(scales);
  const auto top = static_cast<float>(Scalar::Highest(op.codes).ToDouble());
  ForEachElement(shape, groups, [&](int64_t i, int64_t group) {
    const float scaled =
        by[group] > 0 ? std::clamp(values[i] / by[group], -top, top) : 0;
    bytes[i] = IsFloat(op.codes) ? EncodeMinifloat(op.codes, scaled)
                                 : std::lrint(scaled) & mask;
  });
  return {codes, scales};
}

Tensor Compute(const op::Unpack& op, Operands in, const Dims& shape) {
  const auto& [from, to, zero, scale, scales, zeros] = op.how;
  std::vector<float> values = FloatsOf(in[0]);
  for (float& value : values) value -= static_cast<float>(zero);
  if (zeros) {
    const std::vector<float> by = FloatsOf(in.back());
    ForEachElement(shape, zeros->groups,
                   [&](int64_t i, int64_t group) { values[i] -= by[group]; });
  }
  const auto factor = static_cast<float>(scale.ToDouble());
  if (scales) {
    const std::vector<float> by = FloatsOf(in[1]);
    ForEachElement(shape, scales->groups, [&](int64_t i, int64_t group) {
      values[i] *= factor * by[group];
    });
  } else {
    for (float& value : values) value *= factor;
  }
  return Tensor::FromDoubles({to, shape},
                             std::vector<double>(values.begin(), values.end()));
}

}  // namespace tilewright::host
