// Learns what an ONNX decoder's attention computes, by evaluating it. Exporters
// spell scales, caps and masks in too many ways to match, so this feeds chosen
// queries and keys to each layer, and reads the scores. It then checks on
// random values that an attend op gives what the layer does.

#pragma once

#include "runtime/language/onnx_step.h"

namespace tilewright {

// An op for each layer, with no window.
absl::StatusOr<std::vector<op::Attend>> ProbeAttention(
    const OnnxDecoderFile& file);

// Adds the sliding windows that are shorter than `context`.
absl::Status ProbeWindows(const OnnxDecoderFile& file, int64_t context,
                          std::vector<op::Attend>& layers);

}  // namespace tilewright
