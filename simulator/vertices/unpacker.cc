#include "simulator/vertices/unpacker.h"

#include <algorithm>
#include <cstring>

#include "simulator/kernels/dispatch.h"
#include "simulator/vertices/lanes.h"

namespace tilewright {
namespace {

// One axis of a block, which may start within a group.
struct Axis {
  int64_t size;
  int64_t group;
  int64_t first;     // The elements of the first group that are in the block.
  int64_t count;     // Of the groups that the operand holds.
  int64_t from = 1;  // The strides, in the operand and in the result.
  int64_t to = 1;
};

// Whether the axis is nothing but `count` runs of one length.
bool IsEven(const Axis& axis) {
  return axis.first == axis.group && axis.size == axis.group * axis.count;
}

// Adds an innermost axis, or merges it with the one before.
void Append(Axis axis, absl::InlinedVector<Axis, 8>& axes) {
  if (axis.count == 1) axis.first = axis.group = axis.size;
  for (Axis& outer : axes) outer.from *= axis.count, outer.to *= axis.size;
  if (axes.empty()) return axes.push_back(axis);
  Axis& last = axes.back();
  if (axis.count == 1) {
    last = {last.size * axis.size, last.group * axis.size,
            last.first * axis.size, last.count};
  } else if (IsEven(axis) && IsEven(last) && last.group == 1) {
    last = {last.size * axis.size, axis.group, axis.group,
            last.count * axis.count};
  } else {
    axes.push_back(axis);
  }
}

void Repeat(absl::Span<const Axis> axes, const float* from, float* to) {
  const Axis& axis = axes[0];
  const bool is_last = axes.size() == 1;
  if (is_last && IsEven(axis)) {
    if (axis.group > 1)
      return BestKernels().repeat(from, axis.group, to, axis.count);
    std::copy_n(from, axis.size, to);
    return;
  }
  int64_t run = axis.first;
  for (int64_t at = 0, group = 0; at < axis.size;
       at += std::exchange(run, axis.group), ++group) {
    const float* own = from + std::min(group, axis.count - 1) * axis.from;
    float* start = to + at * axis.to;
    const int64_t all = std::min(run, axis.size - at) * axis.to;
    if (is_last) {
      BestKernels().repeat(own, all, start, 1);
      continue;
    }
    Repeat(axes.subspan(1), own, start);
    for (int64_t done = axis.to; done < all; done *= 2)
      std::copy_n(start, std::min(done, all - done), start + done);
  }
}

// bf16 holds every block float.
bool IsExactInBfloat(const Unpacking& how) {
  const std::optional<Packing> format = how.block_format();
  return format && how.scales && IsBlockFloat(*format) &&
         how == Unpacking::Of(*format, how.from, *how.scales, DType::kBF16);
}

// Integers come as they are, less `zero`.
void LoadFloats(DType type, const std::byte* elements, int64_t count,
                int64_t zero, float* values, Scratch& scratch) {
  if (IsFloat(type)) return Load(type, elements, count, values);
  if (BitsOf(type) <= 8) {
    return BestKernels().codes_to_floats(
        reinterpret_cast<const uint8_t*>(elements),
        static_cast<int32_t>(SignBit(type)), static_cast<int32_t>(zero), values,
        count);
  }
  auto* lanes = scratch.Array<int64_t>(count);
  Load(type, elements, count, lanes);
  BestKernels().integers_to_floats(lanes, values, count);
}

}  // namespace

Unpacker::Unpacker(const Unpacking& how, const Operand& codes, Operands grouped)
    : how_(how),
      operands_(how.operands()),
      rounds_(IsHalf(how.to) && !IsExactInBfloat(how)),
      codes_(codes, RowMajorStrides(codes.sizes())) {
  for (const Operand& one : grouped)
    forms_.emplace_back(one, RowMajorStrides(one.sizes()));
}

const float* Unpacker::ForEachElement(size_t index, const Operand& codes,
                                      const Operand& operand, float factor,
                                      Scratch& scratch) const {
  auto* own = scratch.Array<float>(operand.elements());
  LoadFloats(operand.dtype(), forms_[index].Read(operand, scratch),
             operand.elements(), 0, own, scratch);
  for (int64_t i = 0; factor != 1 && i < operand.elements(); ++i)
    own[i] *= factor;
  absl::InlinedVector<Axis, 8> axes;
  int64_t position = codes.position;
  for (size_t i = 0; i < codes.sizes().size(); ++i) {
    const int64_t stride = codes.geometry->whole_strides[i];
    const int64_t origin = std::exchange(position, position % stride) / stride;
    const int64_t size = codes.sizes()[i];
    const int64_t count = operand.sizes()[i];
    const int64_t group = operands_[index].groups[i];
    Append(group == kWholeAxis
               ? Axis{size, size, size, count}
               : Axis{size, group, group - origin % group, count},
           axes);
  }
  auto* all = scratch.Array<float>(codes.elements());
  Repeat(axes, own, all);
  return all;
}

const float* Unpacker::Run(const Operand& codes, Operands grouped,
                           Scratch& scratch) const {
  const int64_t count = codes.elements();
  auto* values = scratch.Array<float>(count);
  LoadFloats(how_.from, codes_.Read(codes, scratch), count, how_.zero, values,
             scratch);
  const Kernels& kernels = BestKernels();
  if (how_.zeros) {
    kernels.sub(
        values,
        ForEachElement(grouped.size() - 1, codes, grouped.back(), 1, scratch),
        values, count);
  }
  const auto factor = static_cast<float>(how_.scale.ToDouble());
  if (how_.scales) {
    kernels.mul(values, ForEachElement(0, codes, grouped[0], factor, scratch),
                values, count);
  } else if (factor != 1) {
    for (int64_t i = 0; i < count; ++i) values[i] *= factor;
  }
  if (rounds_) RoundTo(how_.to, values, count);
  return values;
}

}  // namespace tilewright
