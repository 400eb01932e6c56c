#include "importer/ops/pool.h"

#include <algorithm>
#include <vector>

#include "importer/ops/formulas.h"
#include "support/arithmetic.h"

namespace tilewright::importer {
namespace {

int64_t TapsBefore(const WindowAxis& axis, int64_t offset) {
  return std::clamp<int64_t>((offset + axis.dilation - 1) / axis.dilation, 0,
                             axis.size);
}

// How many taps of each window lie from `begin` to `end` of the padded axis.
// Only windows at the edges lose any, so only they need a table.
Value TapsWithin(Value like, int64_t windows, const WindowAxis& axis,
                 int64_t begin, int64_t end) {
  const int64_t first = std::min(CeilDiv(begin, axis.stride), windows);
  const int64_t last = std::clamp(
      (end - axis.span() + axis.stride) / axis.stride, first, windows);
  auto edge = [&](int64_t from, int64_t to) {
    std::vector<double> counts;
    for (int64_t at = from; at < to; ++at) {
      const int64_t start = at * axis.stride;
      counts.push_back(static_cast<double>(TapsBefore(axis, end - start) -
                                           TapsBefore(axis, begin - start)));
    }
    return Vector(like.builder(), like.dtype(), counts);
  };
  const Value whole = Like(like, static_cast<double>(axis.size));
  if (last - first == windows) return Reshape(whole, {1});
  return Concat(
      {edge(0, first), BroadcastTo(whole, {last - first}), edge(last, windows)},
      0);
}

}  // namespace

Pool::Pool(Node& node, Value x) : image_(x), field_(SubShape(x, 2)) {
  node.CheckRank(x, "the input", 3);
  axes_ = ReadWindow(node, field_, node.Ints("kernel_shape"));
  const bool ceil = node.Flag("ceil_mode") && ReadAutoPad(node) == "NOTSET";
  if (!node.ok()) axes_.clear();
  padded_ = axes_;
  for (size_t i = 0; ceil && i < axes_.size(); ++i) {
    WindowAxis& axis = padded_[i];
    // A last, partial window counts unless it starts in the end padding.
    axis.high += axis.stride - 1;
    int64_t count = axis.Count(field_[i]);
    if ((count - 1) * axis.stride >= field_[i] + axis.low) --count;
    axis.high = (count - 1) * axis.stride + axis.span() - field_[i] - axis.low;
  }
}

Value Pool::Apply(Fn fn, Value x) const {
  op::Window window{fn, {1, 1}, {1, 1}, {1, 1}};
  for (const WindowAxis& axis : axes_) {
    window.sizes.push_back(axis.size);
    window.strides.push_back(axis.stride);
    window.dilations.push_back(axis.dilation);
  }
  return x.builder().Add(window, {Padded(x, IdentityOf(fn, x.dtype()))});
}

Value Pool::Unfold(Value x, Scalar padding) const {
  x = Unsqueeze(Padded(x, padding), 0);
  for (int i = 0; i < std::ssize(padded_); ++i) {
    const WindowAxis& axis = padded_[i];
    Values taps;
    for (int64_t tap = 0; tap < axis.size; ++tap) {
      taps.push_back(Slice(x, 3 + i, tap * axis.dilation, axis.Count(field_[i]),
                           axis.stride));
    }
    x = Concat(taps, 0);
  }
  return x;
}

Value Pool::Average(Node& node) const {
  const Value sums = Apply(Fn::kAdd, Widen(image_));
  const bool counts_padding = node.Flag("count_include_pad");
  Value divisor = Like(sums, 1);
  for (int i = 0; node.ok() && i < std::ssize(axes_); ++i) {
    const WindowAxis& axis = axes_[i];
    const int64_t begin = counts_padding ? 0 : axis.low;
    const int64_t end = axis.low + field_[i] + (counts_padding ? axis.high : 0);
    divisor =
        divisor * AlignAt(TapsWithin(sums, sums.dim(2 + i), axis, begin, end),
                          2 + i, sums.rank());
  }
  return Cast(sums / divisor, image_.dtype());
}

Value Pool::Padded(Value x, Scalar value) const {
  Dims low = {0, 0};
  Dims high = {0, 0};
  for (const WindowAxis& axis : padded_) {
    low.push_back(axis.low);
    high.push_back(axis.high);
  }
  return Pad(x, low, high, value);
}

}  // namespace tilewright::importer
