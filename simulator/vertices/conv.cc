// The conv vertex. It reads the input where it lies, through a table of offsets
// for the rows and one for the taps, so nothing is gathered into a matrix.

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <tuple>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "backend/machine/matrix_use.h"
#include "backend/target.h"
#include "simulator/kernels/dispatch.h"
#include "simulator/vertices/expression.h"
#include "simulator/vertices/lanes.h"
#include "simulator/vertices/unpacker.h"
#include "simulator/vertices/vertices.h"

namespace tilewright {
namespace {

// The offset of every position in a grid, in row-major order.
std::vector<int64_t> Offsets(DimSpan sizes, DimSpan steps) {
  std::vector<int64_t> offsets(Product(sizes));
  int64_t count = 1;
  for (size_t axis = sizes.size(); axis-- > 0; count *= sizes[axis]) {
    for (int64_t i = count; i < count * sizes[axis]; ++i) {
      offsets[i] = offsets[i - count] + steps[axis];
    }
  }
  return offsets;
}

void Multiply(const ProductArgs<float>& a) { BestKernels().matrix(a); }

// Integers and f64, which the device computes in software too.
template <typename T>
void Multiply(const ProductArgs<T>& a) {
  for (int64_t row = 0; row < a.rows; ++row) {
    T* y = a.y + row * a.y_stride;
    if (!a.adds) std::fill_n(y, a.out, 0);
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

// Calls visit(part) for each part of the sum that has at most `most` terms.
// With `whole_taps`, a part takes as many taps as fit, and otherwise only one.
template <typename T, typename Visitor>
void ForEachPart(const ProductArgs<T>& all, int64_t most, bool whole_taps,
                 Visitor visit) {
  const int64_t taps = whole_taps ? std::max<int64_t>(1, most / all.in) : 1;
  for (int64_t tap = 0; tap < all.taps; tap += taps) {
    for (int64_t k = 0; k < all.in; k += most) {
      ProductArgs<T> part = all;
      part.x += k;
      part.tap_offsets += tap;
      part.taps = std::min(taps, all.taps - tap);
      part.w += tap * all.w_stride + k * all.out;
      part.in = std::min(most, all.in - k);
      part.adds = all.adds || tap + k > 0;
      visit(part);
    }
  }
}

// A copy of `values` with only the `bits` highest significant bits of each.
// Infinities and NaNs stay.
const float* HighBits(const float* values, int64_t count, int64_t bits,
                      Scratch& scratch) {
  const uint32_t mask = ~uint32_t{0}
                        << (std::numeric_limits<float>::digits - bits);
  float* high = scratch.Array<float>(count);
  for (int64_t i = 0; i < count; ++i) {
    high[i] =
        std::isnan(values[i])
            ? values[i]
            : std::bit_cast<float>(std::bit_cast<uint32_t>(values[i]) & mask);
  }
  return high;
}

// The lanes of recent multicasts, so that the host widens each only once.
template <typename T>
class SharedLanes {
 public:
  template <typename Widen>
  const T* Of(const Operand& block, Widen widen) {
    constexpr int64_t kMostKept = 1 << 17;  // So that they stay in cache.
    const int64_t count = block.elements();
    if (!block.is_shared || count > kMostKept) return widen();
    if (const auto known = starts_.find(block.position); known != starts_.end())
      return lanes_.data() + known->second;
    if (std::ssize(lanes_) + count > kMostKept) {
      starts_.clear();
      lanes_.clear();
    }
    starts_[block.position] = lanes_.size();
    const T* own = widen();
    lanes_.insert(lanes_.end(), own, own + count);
    return own;
  }

 private:
  absl::flat_hash_map<int64_t, size_t> starts_;
  std::vector<T> lanes_;
};

// It multiplies lanes of T, and sums in lanes of Sum. They differ for packed
// integers, which it multiplies as floats, in parts so short that none rounds.
template <typename T, typename Sum = T>
class BoundConv {
 public:
  BoundConv(const vertex::Conv& conv, const VertexCall& like)
      : conv_(conv),
        input_(like.inputs[0], RowMajorStrides(like.inputs[0].sizes())),
        weights_(like.inputs[1], RowMajorStrides(like.inputs[1].sizes())),
        output_(like.outputs[0], like.outputs[0].geometry->dense),
        epilogue_(conv.epilogue, /*is_epilogue=*/true,
                  conv.unpack.EpilogueIn(like.inputs), like.outputs[0]) {
    for (const size_t i : {0, 1}) {
      if (const std::optional<Unpacking>& how = conv.unpack[i])
        unpackers_[i].emplace(*how, like.inputs[i],
                              conv.unpack.GroupedIn(like.inputs, i));
    }
    const Operand& input = like.inputs[0];
    const DimSpan weights = like.inputs[1].sizes();
    const Operand& output = like.outputs[0];
    const size_t axes = conv.strides.size();
    std::tie(groups_, in_, out_) =
        std::tie(weights[axes], weights[axes + 1], weights[axes + 2]);
    const Dims strides = RowMajorStrides(input.sizes());
    Dims row_steps = {strides[0]};
    Dims tap_steps;
    for (size_t axis = 0; axis < axes; ++axis) {
      row_steps.push_back(strides[axis + 1] * conv.strides[axis]);
      tap_steps.push_back(strides[axis + 1] * conv.dilations[axis]);
    }
    rows_ = Offsets(DimSpan(output.sizes()).subspan(1, axes + 1), row_steps);
    taps_ = Offsets(weights.first(axes), tap_steps);
    sums_in_place_ = output_.is_same() && IsLane(output.dtype()) &&
                     WithLane(output.dtype(), []<typename U>(U) {
                       return std::is_same_v<Sum, U>;
                     });
    if (!IsFloat(conv.partials) || IsLane(conv.partials)) return;
    rounds_after_ =
        conv.method == ConvMethod::kMatrix
            ? MatrixUseOf(like.target, conv.unpack.TypeOf(0, input.dtype()),
                          conv.partials, conv.unpack)
                  .mode->block_in()
            : in_;
  }

  absl::Status operator()(const VertexCall& call) const {
    const Operand& output = call.outputs[0];
    Scratch& scratch = call.scratch;
    const int64_t count = output.elements();
    Sum* sums = sums_in_place_ ? reinterpret_cast<Sum*>(output.data)
                               : scratch.Array<Sum>(count);
    if (conv_.accumulate && !sums_in_place_)
      std::copy_n(LanesOf<Sum>(output, output_, scratch), count, sums);
    ProductArgs<T> all{.x = Read(0, input_, call),
                       .row_offsets = rows_.data(),
                       .rows = std::ssize(rows_),
                       .tap_offsets = taps_.data(),
                       .taps = std::ssize(taps_),
                       .w = Read(1, weights_, call),
                       .w_stride = groups_ * in_ * out_,
                       .in = in_,
                       .out = out_,
                       .y_stride = groups_ * out_,
                       .adds = conv_.accumulate};
    if constexpr (std::is_same_v<T, Sum>) {
      all.y = sums;
      RunPasses(all, call);
    } else {
      all.y = scratch.Array<T>(count);
      ForEachPart(all, ExactTerms(conv_.unpack), /*whole_taps=*/true,
                  [&](ProductArgs<T> part) {
                    const bool adds = std::exchange(part.adds, false);
                    MultiplyGroups(part, groups_, in_, in_ * out_);
                    BestKernels().floats_to_integers(all.y, adds, sums, count);
                  });
    }
    epilogue_.Run(sums, conv_.unpack.EpilogueIn(call.inputs), output, scratch);
    return absl::OkStatus();
  }

 private:
  const T* Read(size_t i, const DenseForm& form, const VertexCall& call) const {
    if (BitsOf(call.inputs[i].dtype()) > 8) return Widen(i, form, call);
    return shared_[i].Of(call.inputs[i], [&] { return Widen(i, form, call); });
  }

  const T* Widen(size_t i, const DenseForm& form,
                 const VertexCall& call) const {
    if constexpr (std::is_same_v<T, float>) {
      if (const std::optional<Unpacker>& unpacker = unpackers_[i]) {
        return unpacker->Run(call.inputs[i],
                             conv_.unpack.GroupedIn(call.inputs, i),
                             call.scratch);
      }
    }
    return LanesOf<T>(call.inputs[i], form, call.scratch);
  }

  // One pass multiplies the high bits of both operands, and two add the
  // weights' low bits. A third adds the input's, times the weights' high bits.
  void RunPasses(ProductArgs<T> all, const VertexCall& call) const {
    const int64_t sums = call.outputs[0].elements();
    if constexpr (std::is_same_v<T, float>) {
      if (conv_.passes > 0 && conv_.passes < kExactPasses) {
        const Target::MatrixUnit& unit = call.target.matrix();
        const int64_t inputs = call.inputs[0].elements();
        const float* whole = all.x;
        all.x = HighBits(whole, inputs, unit.input_bits(), call.scratch);
        if (conv_.passes > 1) {
          Accumulate(all, sums);
          if (conv_.passes == 2) return;
          float* low = call.scratch.Array<float>(inputs);
          for (int64_t i = 0; i < inputs; ++i)
            low[i] = std::isfinite(whole[i]) ? whole[i] - all.x[i] : 0;
          all.x = low;
          all.adds = true;
        }
        all.w = HighBits(all.w, call.inputs[1].elements(), unit.weight_bits(),
                         call.scratch);
      }
    }
    Accumulate(all, sums);
  }

  void Accumulate(const ProductArgs<T>& all, int64_t sums) const {
    if (rounds_after_ == 0)
      return MultiplyGroups(all, groups_, in_, in_ * out_);
    // Narrow partials round whenever the unit stores them.
    if constexpr (std::is_same_v<T, float>) {
      if (conv_.partials == DType::kF16 && groups_ == 1 &&
          out_ % kHalvesColumns == 0)
        return BestKernels().matrix_in_halves(all, rounds_after_);
    }
    ForEachPart(all, rounds_after_, /*whole_taps=*/false,
                [&](const ProductArgs<T>& part) {
                  MultiplyGroups(part, groups_, in_, in_ * out_);
                  RoundTo(conv_.partials, all.y, sums);
                });
  }

  const vertex::Conv& conv_;
  DenseForm input_;
  DenseForm weights_;
  DenseForm output_;
  BoundExpr epilogue_;
  std::array<std::optional<Unpacker>, 2> unpackers_;
  mutable std::array<SharedLanes<T>, 2> shared_;
  int64_t groups_ = 0;
  int64_t in_ = 0;
  int64_t out_ = 0;
  std::vector<int64_t> rows_;
  std::vector<int64_t> taps_;
  // The output is seldom in cache, and this way the products hide the misses.
  bool sums_in_place_ = false;
  int64_t rounds_after_ = 0;  // So many input channels, unless it is zero.
};

}  // namespace

BoundVertex Bind(const vertex::Conv& conv, const VertexCall& like) {
  if (ExactTerms(conv.unpack) > 0) return BoundConv<float, int64_t>(conv, like);
  return WithLane(
      conv.unpack.TypeOf(0, like.inputs[0].dtype()),
      [&]<typename T>(T) -> BoundVertex { return BoundConv<T>(conv, like); });
}

}  // namespace tilewright
