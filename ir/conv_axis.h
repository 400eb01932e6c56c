// The padding, dilation and stride of one spatial axis of a convolution. It is
// general enough for ordinary and transposed convs, and both their gradients.

#pragma once

#include <cstdint>

#include "support/fields.h"
#include "support/status.h"

namespace tilewright {

// Transformations of the input or kernel before convolving, in this order.
struct ConvOperandAxis {
  int64_t truncate_low = 0;
  int64_t truncate_high = 0;
  int64_t dilation = 1;  // Puts dilation - 1 zeros between elements.
  int64_t pad_low = 0;
  int64_t pad_high = 0;
  bool flip = false;
  TW_FIELDS(ConvOperandAxis, truncate_low, truncate_high, dilation, pad_low,
            pad_high, flip)

  int64_t TruncatedSize(int64_t size) const {
    return size - truncate_low - truncate_high;
  }
  int64_t TransformedSize(int64_t size) const;
};

// Transformations of the result after convolving, in this order.
struct ConvOutputAxis {
  int64_t truncate_low = 0;
  int64_t truncate_high = 0;
  int64_t stride = 1;
  int64_t pad_low = 0;
  int64_t pad_high = 0;
  TW_FIELDS(ConvOutputAxis, truncate_low, truncate_high, stride, pad_low,
            pad_high)
};

// Between those transformations, wherever the kernel lies wholly in the input:
// out[o] = sum over k of input[o + k] * kernel[k].
struct ConvAxis {
  ConvOperandAxis input;
  ConvOperandAxis kernel;
  ConvOutputAxis output;
  TW_FIELDS(ConvAxis, input, kernel, output)

  // Checks the fields against the sizes, and gives the output's size.
  absl::StatusOr<int64_t> OutputSize(int64_t input_size,
                                     int64_t kernel_size) const;
};

}  // namespace tilewright
