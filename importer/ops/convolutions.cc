// Convolutions, and Col2Im.

#include <algorithm>
#include <array>

#include "importer/ops/families.h"
#include "importer/ops/formulas.h"
#include "importer/ops/windows.h"

namespace tilewright::importer {
namespace {

Value Conv(Node& node) {
  return AddBias(node, Convolve(node, node.input(0), node.input(1)), 2);
}

// Adds a copy of the kernel for each input element, a stride apart, and cuts
// the padding off. The weight is [groups * out, in, kernel...].
Value Spread(Value x, Value weight, int64_t groups, const WindowAxes& window) {
  op::Conv conv{.groups = groups};
  for (const WindowAxis& axis : window) {
    const int64_t low = axis.span() - 1 - axis.low;
    const int64_t high = axis.span() - 1 - axis.high;
    conv.axes.push_back(
        {.input = {.dilation = axis.stride,
                   .pad_low = std::max<int64_t>(low, 0),
                   .pad_high = std::max<int64_t>(high, 0)},
         .kernel = {.dilation = axis.dilation, .flip = true},
         .output = {.truncate_low = std::max<int64_t>(-low, 0),
                    .truncate_high = std::max<int64_t>(-high, 0)}});
  }
  return x.builder().Add(std::move(conv), {x, weight});
}

// The window of a transposed convolution, with its output padding taken off
// the high padding.
WindowAxes ReadTransposedWindow(Node& node, const Dims& field,
                                const Dims& kernel) {
  WindowAxes window = ReadExplicitWindow(node, kernel);
  const int64_t rank = std::ssize(field);
  const Dims extra = ReadList(node, "output_padding", rank, 0);
  const std::string mode = ReadAutoPad(node);
  // Some converters give the batch and the channels too.
  const int64_t stated = std::ssize(node.Ints("output_shape"));
  const Dims shape =
      ReadList(node, "output_shape", stated == rank + 2 ? stated : rank, 0);
  for (int64_t i = 0; i < rank; ++i) {
    WindowAxis& axis = window[i];
    const int64_t full = (field[i] - 1) * axis.stride + axis.span() + extra[i];
    if (stated > 0) {
      axis.SplitPadding(full - shape[shape.size() - rank + i],
                        mode == "SAME_UPPER");
    } else if (mode != "NOTSET") {
      axis.SplitPadding(mode == "VALID" ? 0 : full - field[i] * axis.stride,
                        mode == "SAME_UPPER");
    }
    axis.high -= extra[i];
  }
  return window;
}

Value ConvTranspose(Node& node) {
  const Value x = node.input(0);
  const Value weight = node.input(1);
  const int64_t groups = node.Int("group");
  if (!node.CheckRank(x, "the input", 3) ||
      !node.CheckRank(weight, "the weight", x.rank(), x.rank()) ||
      !node.Check(weight.dim(0) == x.dim(1), "the weight has ", weight.dim(0),
                  " input channels, but the input has ", x.dim(1)) ||
      !node.Check(groups > 0 && x.dim(1) % groups == 0, groups,
                  " groups do not divide ", x.dim(1), " input channels")) {
    return x;
  }
  const Dims kernel = ReadKernel(node, weight);
  const int64_t in = weight.dim(0) / groups;
  const int64_t out = weight.dim(1);
  const Value swapped = Reshape(
      MoveAxis(Reshape(weight, Join({{groups, in, out}, kernel})), 1, 2),
      Join({{Product({groups, out}), in}, kernel}));
  const WindowAxes window = ReadTransposedWindow(node, SubShape(x, 2), kernel);
  return AddBias(node, Spread(x, swapped, groups, window), 2);
}

// Adds each element of each block at its pixel of the padded image.
Value Col2Im(Node& node) {
  const Value x = node.input(0);
  const Dims image = node.KnownInts(1);
  const Dims block = node.KnownInts(2);
  const WindowAxes window = ReadExplicitWindow(node, block);
  const int64_t taps = Product(block);
  if (!node.CheckRank(x, "the input", 3, 3) ||
      !node.Check(image.size() == block.size() && CheckShape(image).ok() &&
                      CheckShape(block).ok() && x.dim(1) % taps == 0,
                  "blocks of ", ToString(block), " from ", x.type(),
                  " cannot make an image of ", ToString(image))) {
    return x;
  }
  const int64_t rank = std::ssize(image);
  Dims counts;
  Dims padded;
  for (int64_t i = 0; i < rank; ++i) {
    counts.push_back(window[i].Count(image[i]));
    padded.push_back(window[i].low + image[i] + window[i].high);
  }
  if (!node.Check(CheckShape(padded).ok() && x.dim(2) == Product(counts),
                  "there are ", x.dim(2), " blocks, but the image has ",
                  ToString(counts))) {
    return x;
  }
  Builder& builder = node.builder();
  Value pixel = Filled(builder, DType::kI64, 0, {taps, x.dim(2)});
  for (int64_t i = 0; i < rank; ++i) {
    const Value tap = Reshape(Iota(builder, block, i), {taps, 1}) *
                      static_cast<double>(window[i].dilation);
    const Value start = Reshape(Iota(builder, counts, i), {x.dim(2)}) *
                        static_cast<double>(window[i].stride);
    pixel = pixel * static_cast<double>(padded[i]) + tap + start;
  }
  const int64_t channels = x.dim(1) / taps;
  const int64_t planes = x.dim(0) * channels;
  const Value sums = ScatterRows(
      Full(builder, {x.dtype()}, {Product(padded), planes}), pixel,
      MoveAxis(Reshape(x, {planes, taps, x.dim(2)}), 0, 2), 0, Fn::kAdd);
  Value y =
      Reshape(Transpose(sums, {1, 0}), Join({{x.dim(0), channels}, padded}));
  for (int64_t i = 0; i < rank; ++i)
    y = Slice(y, 2 + i, window[i].low, image[i]);
  return y;
}

constexpr auto kOps = std::to_array<OpEntry>({
    {"CausalConvWithState", FunctionBody()},
    {"Col2Im", Col2Im},
    {"Conv", Conv},
    {"ConvTranspose", ConvTranspose},
});

}  // namespace

OpEntries ConvolutionOps() { return kOps; }

}  // namespace tilewright::importer
