#include "importer/ops/windows.h"

#include <algorithm>

#include "importer/ops/formulas.h"
#include "support/arithmetic.h"

namespace tilewright::importer {
namespace {

bool AllFrom(const Dims& list, int64_t least) {
  return std::ranges::all_of(list, [&](int64_t value) {
    return value >= least && value <= kMaxTableSize;
  });
}

}  // namespace

int64_t WindowAxis::Count(int64_t input) const {
  return std::max<int64_t>(FloorDiv(input + low + high - span(), stride) + 1,
                           0);
}

void WindowAxis::SplitPadding(int64_t total, bool upper) {
  low = std::max<int64_t>(upper ? total / 2 : total - total / 2, 0);
  high = total - low;
}

Dims ReadList(Node& node, std::string_view name, int64_t count, int64_t least) {
  Dims list = node.Ints(name);
  if (!list.empty() &&
      node.Check(std::ssize(list) == count && AllFrom(list, least), name,
                 " is ", ToString(list), ", but must be ", count,
                 " numbers from ", least, " to ", kMaxTableSize)) {
    return list;
  }
  list.assign(count, least);
  return list;
}

WindowAxes ReadExplicitWindow(Node& node, const Dims& kernel) {
  const int64_t rank = std::ssize(kernel);
  const Dims strides = ReadList(node, "strides", rank, 1);
  const Dims dilations = ReadList(node, "dilations", rank, 1);
  const Dims pads = ReadList(node, "pads", 2 * rank, 0);
  WindowAxes axes(rank);
  if (node.Check(AllFrom(kernel, 1), "the kernel's shape is ", ToString(kernel),
                 ", but its sizes must be from 1 to ", kMaxTableSize)) {
    for (int64_t i = 0; i < rank; ++i) {
      axes[i] = {kernel[i], strides[i], dilations[i], pads[i], pads[rank + i]};
    }
  }
  return axes;
}

std::string ReadAutoPad(Node& node) {
  // Some converters write an empty string for the default.
  if (node.has("auto_pad") && node.String("auto_pad").empty()) return "NOTSET";
  return node.Choice("auto_pad",
                     {"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"});
}

WindowAxes ReadWindow(Node& node, const Dims& field, const Dims& kernel) {
  WindowAxes axes = ReadExplicitWindow(node, kernel);
  const std::string mode = ReadAutoPad(node);
  if (!node.Check(field.size() == kernel.size(), "the kernel ",
                  ToString(kernel), " and the input's field ", ToString(field),
                  " differ in rank") ||
      mode == "NOTSET") {
    return axes;
  }
  for (size_t i = 0; i < axes.size(); ++i) {
    WindowAxis& axis = axes[i];
    const int64_t needed =
        (CeilDiv(field[i], axis.stride) - 1) * axis.stride + axis.span();
    axis.SplitPadding(
        mode == "VALID" ? 0 : std::max<int64_t>(needed - field[i], 0),
        mode == "SAME_UPPER");
  }
  return axes;
}

Dims ReadKernel(Node& node, Value weight) {
  Dims kernel = SubShape(weight, 2);
  const Dims stated = node.Ints("kernel_shape");
  node.Check(stated.empty() || stated == kernel, "kernel_shape is ",
             ToString(stated), ", but the weight is ", weight.type());
  return kernel;
}

Value Convolve(Node& node, Value x, Value weight) {
  node.CheckRank(x, "the input", 3);
  node.CheckRank(weight, "the weight", x.rank(), x.rank());
  op::Conv conv{.groups = node.Int("group", 1)};
  for (const WindowAxis& axis :
       ReadWindow(node, SubShape(x, 2), ReadKernel(node, weight))) {
    conv.axes.push_back({.input = {.pad_low = axis.low, .pad_high = axis.high},
                         .kernel = {.dilation = axis.dilation},
                         .output = {.stride = axis.stride}});
  }
  return node.builder().Add(std::move(conv), {x, weight});
}

Value AddBias(const Node& node, Value y, int index) {
  if (!node.has_input(index)) return y;
  const Value bias = node.input(index);
  node.Check(bias.shape() == Dims{y.dim(1)}, "the bias is ", bias.type(),
             ", but there are ", y.dim(1), " output channels");
  return y + AlignAt(bias, 1, y.rank());
}

}  // namespace tilewright::importer
