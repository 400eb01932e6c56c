#include "transforms/autodiff/views.h"

namespace tilewright::autodiff {

Values Backward(const op::Reshape& /*view*/, const Site& site) {
  return {Reshape(site.gradients[0], site.operands[0].shape())};
}

Values Backward(const op::Permute& view, const Site& site) {
  return {Transpose(site.gradients[0], view.from.destinations())};
}

Values Backward(const op::Slice& view, const Site& site) {
  return {Unslice(site.gradients[0], view, site.operands[0].shape())};
}

Values Backward(const op::Reverse& view, const Site& site) {
  return {Reverse(site.gradients[0], view.axes)};
}

Values Backward(const op::Broadcast& view, const Site& site) {
  Dims repeated;
  for (int axis = 0; axis < std::ssize(view.shape); ++axis) {
    if (site.operands[0].dim(axis) != view.shape[axis]) {
      repeated.push_back(axis);
    }
  }
  return {Reduce(Fn::kAdd, site.gradients[0], repeated)};
}

Values Backward(const op::Pad& view, const Site& site) {
  return {site.builder().Add(SliceOf(view, site.operands[0].shape()),
                             site.gradients)};
}

Values Backward(const op::Concat& view, const Site& site) {
  return site.builder().AddMulti(op::Split{view.tiling}, site.gradients);
}

Values Backward(const op::Split& view, const Site& site) {
  Values parts;
  for (size_t i = 0; i < site.results.size(); ++i) {
    parts.push_back(OrZeros(site.gradients[i], site.results[i]));
  }
  return {site.builder().Add(op::Concat{view.tiling}, parts)};
}

Value Unslice(Value part, const op::Slice& slice, const Dims& shape) {
  if (slice.sizes == shape) return part;
  op::Pad pad{.low = slice.starts, .value = Scalar::FromInt(part.dtype(), 0)};
  for (size_t i = 0; i < shape.size(); ++i) {
    const int64_t step = slice.sizes[i] > 1 ? slice.steps[i] : 1;
    pad.interior.push_back(step - 1);
    pad.high.push_back(shape[i] - slice.starts[i] -
                       (slice.sizes[i] - 1) * step - 1);
  }
  return part.builder().Add(pad, {part});
}

}  // namespace tilewright::autodiff
