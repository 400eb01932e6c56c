#include "ir/views.h"

#include <algorithm>

namespace tilewright {

absl::StatusOr<Dims> ViewShape(const op::Reshape& view, const Dims& operand) {
  ABSL_RETURN_IF_ERROR(CheckShape(view.shape, kMaxLoweredRank));
  if (Product(view.shape) == Product(operand)) return view.shape;
  return Invalid("cannot reshape ", ToString(operand), " to ",
                 ToString(view.shape));
}

absl::StatusOr<Dims> ViewShape(const op::Permute& view, const Dims& operand) {
  if (view.from.rank() == operand.size()) return view.from.Apply(operand);
  return Invalid("cannot permute ", ToString(operand), " by ",
                 ToString(view.from.sources()));
}

absl::StatusOr<Dims> ViewShape(const op::Slice& view, const Dims& operand) {
  const auto& [starts, sizes, steps] = view;
  const size_t rank = operand.size();
  bool fits =
      starts.size() == rank && sizes.size() == rank && steps.size() == rank;
  for (size_t i = 0; fits && i < rank; ++i) {
    fits = starts[i] >= 0 && sizes[i] >= 0 && steps[i] >= 1 &&
           steps[i] <= kMaxElements &&
           (sizes[i] == 0 ||
            (starts[i] < operand[i] &&
             sizes[i] - 1 <= (operand[i] - 1 - starts[i]) / steps[i]));
  }
  if (fits) return sizes;
  return Invalid("a slice of ", ToString(sizes), " from ", ToString(starts),
                 " in steps of ", ToString(steps), " is outside ",
                 ToString(operand));
}

absl::StatusOr<Dims> ViewShape(const op::Reverse& view, const Dims& operand) {
  ABSL_RETURN_IF_ERROR(CheckAxes(view.axes, operand));
  return operand;
}

absl::StatusOr<Dims> ViewShape(const op::Broadcast& view, const Dims& operand) {
  if (std::ranges::equal(operand, view.shape, [](int64_t from, int64_t to) {
        return from == to || from == 1;
      })) {
    return view.shape;
  }
  return Invalid("cannot broadcast ", ToString(operand), " to ",
                 ToString(view.shape));
}

absl::StatusOr<Dims> ViewShape(const op::Pad& view, const Dims& operand) {
  for (const Dims* counts : {&view.low, &view.high, &view.interior}) {
    if (counts->size() != operand.size() ||
        !std::ranges::all_of(*counts, [](int64_t count) {
          return count >= 0 && count < (int64_t{1} << 26);
        })) {
      return Invalid("cannot pad ", ToString(operand), " by ",
                     ToString(*counts),
                     ": each axis takes a count from 0 to under 2^26");
    }
  }
  Dims shape = operand;
  for (size_t i = 0; i < shape.size(); ++i) {
    if (view.interior[i] > 0 && operand[i] > INT64_MAX / 2 / view.interior[i])
      return Invalid("padding ", ToString(operand), " gives too many elements");
    shape[i] += view.low[i] + view.high[i] +
                std::max<int64_t>(operand[i] - 1, 0) * view.interior[i];
  }
  return shape;
}

absl::Status CheckAxes(DimSpan axes, const Dims& shape) {
  int64_t previous = -1;
  for (const int64_t axis : axes) {
    if (axis <= previous || axis >= std::ssize(shape)) {
      return Invalid(ToString(axes), " are not distinct ascending axes of ",
                     ToString(shape));
    }
    previous = axis;
  }
  return absl::OkStatus();
}

absl::StatusOr<Dims> SlicedShape(absl::Span<const Slicing> slicings,
                                 Dims shape) {
  for (const auto& [whole, axis, first, step, size, count] : slicings) {
    ABSL_RETURN_IF_ERROR(CheckShape(whole));
    ABSL_RETURN_IF_ERROR(CheckAxes({axis}, whole));
    if (Product(whole) != Product(shape) || std::min({step, size, count}) < 1 ||
        step > 2 * kMaxElements / count || first < -kMaxElements ||
        first > kMaxElements)
      return Invalid("cannot cut ", ToString(shape), " into such slices");
    shape = whole;
    shape[axis] = size;
    ABSL_RETURN_IF_ERROR(CheckShape(shape));
  }
  return shape;
}

op::Slice SliceOf(const Box& box) {
  return {box.origin, box.sizes, Dims(box.sizes.size(), 1)};
}

op::Slice SliceOf(const op::Pad& pad, const Dims& operand) {
  op::Slice slice{pad.low, operand, pad.interior};
  for (int64_t& step : slice.steps) ++step;
  return slice;
}

std::vector<ReshapeGroup> GroupAxes(const Dims& from, const Dims& to) {
  std::vector<ReshapeGroup> groups;
  int64_t from_axis = 0;
  int64_t to_axis = 0;
  int64_t from_size = 1;
  int64_t to_size = 1;
  for (const int64_t total = Product(from);
       std::min(from_size, to_size) < total;) {
    while (from_size < total && from[from_axis] == 1) ++from_axis;
    while (to_size < total && to[to_axis] == 1) ++to_axis;
    if (from_size == to_size) groups.emplace_back();
    if (from_size <= to_size) {
      groups.back().from.push_back(from_axis);
      from_size *= from[from_axis++];
    } else {
      groups.back().to.push_back(to_axis);
      to_size *= to[to_axis++];
    }
  }
  return groups;
}

}  // namespace tilewright
