// The words in an op's origin by which later stages of the compiler, and the
// report, recognise work that no ONNX node asked for.

#pragma once

#include <string_view>

namespace tilewright {

// The op type and the node names of a training step's two loops. They run on
// every pipeline stage, whereas a model's own loops belong to one. No ONNX op
// has this type.
inline constexpr std::string_view kStepLoop = "Training loop";
inline constexpr std::string_view kBatchLoop = "batches";
inline constexpr std::string_view kMicroBatchLoop = "micro-batches";

// Ends the op type of an op that runs a second time to save memory.
inline constexpr std::string_view kRecomputed = "Recomputed";

}  // namespace tilewright
