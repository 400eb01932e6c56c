// Reads the sliding-window attributes of ONNX's convs and pools: kernel shape,
// strides, dilations and padding.

#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "importer/node.h"

namespace tilewright::importer {

struct WindowAxis {
  int64_t size = 1;
  int64_t stride = 1;
  int64_t dilation = 1;
  int64_t low = 0;  // Padding.
  int64_t high = 0;

  int64_t span() const { return (size - 1) * dilation + 1; }
  // How many windows fit an input once it is padded.
  int64_t Count(int64_t input) const;
  // Splits `total` padding between the ends. An odd one goes high if `upper`.
  void SplitPadding(int64_t total, bool upper);
};
using WindowAxes = std::vector<WindowAxis>;

// Reads an attribute of `count` integers, each at least `least`. If it is
// absent, all are `least`.
Dims ReadList(Node& node, std::string_view name, int64_t count, int64_t least);

// Reads strides, dilations and pads. Gives an axis for each of `kernel`.
WindowAxes ReadExplicitWindow(Node& node, const Dims& kernel);
// Reads auto_pad too, for an input whose spatial sizes are `field`.
WindowAxes ReadWindow(Node& node, const Dims& field, const Dims& kernel);
// The kernel of a weight, checked against the attribute kernel_shape.
Dims ReadKernel(Node& node, Value weight);
std::string ReadAutoPad(Node& node);

// The convolution that the node's attributes describe.
Value Convolve(Node& node, Value x, Value weight);
// Adds input `index`, if the node has it, along the channels of `y`.
Value AddBias(const Node& node, Value y, int index);

}  // namespace tilewright::importer
