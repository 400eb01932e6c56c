// The conv vertex. It reads the input where it lies, through a table of offsets
// for the rows and one for the taps, so nothing is gathered into a matrix.

#include <algorithm>

#include "backend/target.h"
#include "simulator/kernels/dispatch.h"
#include "simulator/vertices/expression.h"
#include "simulator/vertices/lanes.h"
#include "simulator/vertices/vertices.h"

namespace tilewright {
namespace {

// The offset of every position in a grid, in row-major order.
absl::Span<const int64_t> Offsets(DimSpan sizes, DimSpan steps,
                                  Scratch& scratch) {
  auto* offsets = scratch.Array<int64_t>(Product(sizes));
  int64_t count = 1;
  offsets[0] = 0;
  for (size_t axis = sizes.size(); axis-- > 0; count *= sizes[axis]) {
    for (int64_t i = count; i < count * sizes[axis]; ++i) {
      offsets[i] = offsets[i - count] + steps[axis];
    }
  }
  return {offsets, static_cast<size_t>(count)};
}

void Multiply(const ProductArgs<float>& a) { BestKernels().matrix(a); }

// Integers and f64, which the device computes in software too.
template <typename T>
void Multiply(const ProductArgs<T>& a) {
  for (int64_t row = 0; row < a.rows; ++row) {
    T* y = a.y + row * a.y_stride;
    for (int64_t tap = 0; tap < a.taps; ++tap) {
      const T* x = a.x + a.row_offsets[row] + a.tap_offsets[tap];
      const T* w = a.w + tap * a.w_stride;
      for (int64_t k = 0; k < a.in; ++k, w += a.out) {
        const auto factor = static_cast<Wrapping<T>>(x[k]);
        for (int64_t j = 0; j < a.out; ++j)
          y[j] = static_cast<T>(y[j] + factor * w[j]);
      }
    }
  }
}

// `a` describes group 0, whose weights for a tap are `group_weights` long.
template <typename T>
void MultiplyGroups(ProductArgs<T> a, int64_t groups, int64_t group_in,
                    int64_t group_weights) {
  if constexpr (std::is_same_v<T, float>) {
    if (group_weights == 1) {
      a.out = groups;
      return BestKernels().depthwise(a);
    }
  }
  for (int64_t group = 0; group < groups; ++group) {
    Multiply(a);
    a.x += group_in;
    a.w += group_weights;
    a.y += a.out;
  }
}

template <typename T>
void Convolve(const vertex::Conv& conv, const VertexCall& call) {
  const Operand& input = call.inputs[0];
  const Operand& weights = call.inputs[1];
  const Operand& output = call.outputs[0];
  Scratch& scratch = call.scratch;
  const size_t axes = conv.strides.size();
  const int64_t groups = weights.sizes()[axes];
  const int64_t in = weights.sizes()[axes + 1];
  const int64_t out = weights.sizes()[axes + 2];

  const Dims strides = RowMajorStrides(input.sizes());
  Dims row_steps = {strides[0]};
  Dims tap_steps;
  for (size_t axis = 0; axis < axes; ++axis) {
    row_steps.push_back(strides[axis + 1] * conv.strides[axis]);
    tap_steps.push_back(strides[axis + 1] * conv.dilations[axis]);
  }
  const auto rows =
      Offsets(DimSpan(output.sizes()).subspan(1, axes + 1), row_steps, scratch);
  const auto taps =
      Offsets(DimSpan(weights.sizes()).first(axes), tap_steps, scratch);

  T* sums = scratch.Array<T>(output.elements());
  if (conv.accumulate) {
    std::copy_n(LanesOf<T>(output, output.geometry->dense, scratch),
                output.elements(), sums);
  } else {
    std::fill_n(sums, output.elements(), 0);
  }
  const ProductArgs<T> all{
      .x = LanesOf<T>(input, strides, scratch),
      .row_offsets = rows.data(),
      .rows = std::ssize(rows),
      .tap_offsets = taps.data(),
      .taps = std::ssize(taps),
      .w = LanesOf<T>(weights, RowMajorStrides(weights.sizes()), scratch),
      .w_stride = groups * in * out,
      .in = in,
      .out = out,
      .y = sums,
      .y_stride = groups * out};
  if (!IsFloat(conv.partials) || IsLane(conv.partials)) {
    MultiplyGroups(all, groups, in, in * out);
  } else {
    // Narrow partials round whenever the unit stores them.
    const int64_t block =
        conv.method == ConvMethod::kMatrix
            ? FindMatrixMode(call.target, input.dtype(), conv.partials)
                  ->block_in()
            : in;
    for (int64_t tap = 0; tap < all.taps; ++tap) {
      for (int64_t k = 0; k < in; k += block) {
        ProductArgs<T> part = all;
        part.x += k;
        part.tap_offsets += tap;
        part.taps = 1;
        part.w += tap * all.w_stride + k * out;
        part.in = std::min(block, in - k);
        MultiplyGroups(part, groups, in, in * out);
        RoundTo(conv.partials, sums, output.elements());
      }
    }
  }
  RunEpilogue(conv.epilogue, sums, call.inputs.subspan(2), output, scratch);
}

}  // namespace

void Run(const vertex::Conv& conv, const VertexCall& call) {
  WithLane(call.inputs[0].dtype(),
           [&]<typename T>(T) { Convolve<T>(conv, call); });
}

}  // namespace tilewright
