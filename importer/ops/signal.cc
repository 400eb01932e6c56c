// Fourier transforms, as products with a constant matrix, and their windows.

#include <algorithm>
#include <array>
#include <cmath>
#include <complex>
#include <numbers>
#include <vector>

#include "importer/ops/families.h"
#include "importer/ops/formulas.h"

namespace tilewright::importer {
namespace {

constexpr int64_t kMaxLength = 4096;

// e^(2 pi i turns / length), exact on the axes.
std::complex<double> Root(int64_t turns, int64_t length) {
  constexpr std::array<std::complex<double>, 4> kAxes = {
      {{1, 0}, {0, 1}, {-1, 0}, {0, -1}}};
  if (4 * turns % length == 0) return kAxes[4 * turns / length];
  return std::polar(1.0, 2 * std::numbers::pi * static_cast<double>(turns) /
                             static_cast<double>(length));
}

// Transforms `x`, which is [..., samples, 1 or 2]. A one-sided transform gives
// half a spectrum, and its inverse takes one and gives a real signal.
Value Transform(const Node& node, Value x, int64_t length, bool inverse,
                bool onesided) {
  const int64_t parts = x.dim(-1);
  node.Check(parts == 1 || parts == 2, "the last axis of ", x.type(),
             " is neither real nor complex");
  node.Check(length > 0, "the length of the transform is ", length);
  if (length > kMaxLength) {
    node.Refuse(absl::StrCat("transforms of over ", kMaxLength,
                             " samples are not supported"));
  }
  if (!node.ok()) return x;
  const int64_t half = length / 2 + 1;
  const bool to_real = inverse && onesided;
  const int64_t samples = std::min(x.dim(-2), to_real ? half : length);
  const Dims result = {onesided && !inverse ? half : length, to_real ? 1 : 2};
  std::vector<std::complex<double>> roots;
  for (int64_t i = 0; i < length; ++i) {
    roots.push_back(inverse ? Root(i, length) / static_cast<double>(length)
                            : std::conj(Root(i, length)));
  }
  std::vector<double> matrix;
  for (int64_t row = 0; row < samples * parts; ++row) {
    const int64_t sample = row / parts;
    // A frequency of half a spectrum stands for its mirror image too.
    const double weight = to_real && 2 * sample % length != 0 ? 2 : 1;
    const auto unit = row % parts == 0 ? std::complex(weight, 0.0)
                                       : std::complex(0.0, weight);
    for (int64_t k = 0; k < result[0]; ++k) {
      const std::complex<double> entry = unit * roots[sample * k % length];
      matrix.push_back(entry.real());
      if (!to_real) matrix.push_back(entry.imag());
    }
  }
  const Value rows = Flatten(Slice(Widen(x), -2, 0, samples), x.rank() - 2);
  const Value y =
      Matmul(rows, Reshape(Vector(x.builder(), rows.dtype(), matrix),
                           {samples * parts, Product(result)}));
  return Cast(Reshape(y, Join({SubShape(x, 0, x.rank() - 2), result})),
              x.dtype());
}

Value Dft(Node& node) {
  const Value x = node.input(0);
  const bool inverse = node.Flag("inverse");
  const bool onesided = node.Flag("onesided");
  const int64_t axis =
      AxisOf(x, node.has_input(2) ? node.KnownInt(2) : node.Int("axis", -2));
  node.Check(axis < x.rank() - 1, "the last axis cannot be transformed");
  const int64_t natural =
      inverse && onesided ? 2 * (x.dim(axis) - 1) : x.dim(axis);
  const int64_t length = node.has_input(1) ? node.KnownInt(1) : natural;
  return MoveAxis(
      Transform(node, MoveAxis(x, axis, -2), length, inverse, onesided), -2,
      axis);
}

Value Stft(Node& node) {
  Builder& builder = node.builder();
  // PyTorch leaves the last axis off a real signal.
  const Value signal =
      node.input(0).rank() == 2 ? Unsqueeze(node.input(0), -1) : node.input(0);
  const int64_t step = node.KnownInt(1);
  const int64_t length = node.has_input(3)   ? node.KnownInt(3)
                         : node.has_input(2) ? node.input(2).elements()
                                             : signal.dim(1);
  if (!node.CheckRank(signal, "the signal", 3, 3) ||
      !node.Check(step > 0 && length > 0 && length <= signal.dim(1),
                  "cannot take frames of ", length, " in steps of ", step,
                  " from ", signal.type())) {
    return signal;
  }
  const Dims shape = {(signal.dim(1) - length) / step + 1, length};
  const Value starts = Iota(builder, shape, 0) * static_cast<double>(step);
  Value frames = Take(signal, starts + Iota(builder, shape, 1), 1);
  if (node.has_input(2)) frames = frames * Reshape(node.input(2), {length, 1});
  return Transform(node, frames, length, false, node.Flag("onesided"));
}

// Triangles whose corners are evenly spaced on the mel scale.
Value MelWeightMatrix(Node& node) {
  Builder& builder = node.builder();
  const int64_t bands = node.KnownInt(0);
  const int64_t length = node.KnownInt(1);
  auto number = [&](int index) {
    return node.Known(node.ScalarInput(index)).Get(0).ToDouble();
  };
  const double rate = number(2);
  // The scale is a multiple of this logarithm.
  const double low = std::log1p(number(3) / 700);
  const double high = std::log1p(number(4) / 700);
  if (!node.Check(bands >= 0 && bands <= kMaxTableSize && length >= 0,
                  "cannot make ", bands, " bands for a length of ", length)) {
    return node.input(0);
  }
  std::vector<double> bins(bands + 2);
  for (size_t i = 0; i < bins.size(); ++i) {
    const double share =
        static_cast<double>(i) / static_cast<double>(bands + 2);
    const double hertz = 700 * std::expm1(low + (high - low) * share);
    bins[i] = std::floor((static_cast<double>(length) + 1) * hertz / rate);
  }
  const Value corners = Vector(builder, DType::kF32, bins);
  const Value left = Slice(corners, 0, 0, bands);
  const Value peak = Slice(corners, 0, 1, bands);
  const Value right = Slice(corners, 0, 2, bands);
  const Value bin = Cast(Iota(builder, {length / 2 + 1, 1}, 0), DType::kF32);
  const Value rise = peak - left;
  const Value fall = right - peak;
  const Value width = Max(Select(Less(bin, peak), rise, fall), 1);
  return Cast(Max(1 - Abs(bin - peak) / width, 0),
              node.Type("output_datatype", DType::kF32));
}

constexpr auto kOps = std::to_array<OpEntry>({
    {"BlackmanWindow", FunctionBody()},
    {"DFT", Dft, "A matrix product, of up to 4,096 samples."},
    {"HammingWindow", FunctionBody()},
    {"HannWindow", FunctionBody()},
    {"MelWeightMatrix", MelWeightMatrix},
    {"STFT", Stft, "A matrix product, of up to 4,096 samples a frame."},
});

}  // namespace

OpEntries SignalOps() { return kOps; }

}  // namespace tilewright::importer
