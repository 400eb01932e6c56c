// Imports one run of an ONNX decoder that has past key/value inputs, as optimum
// and onnxruntime's builder write them.

#pragma once

#include "importer/decoder/decoder.h"
#include "importer/model.h"
#include "transforms/language/find_attention.h"

namespace tilewright {

// The graph takes DecoderInputs and then the past inputs, and gives the logits.
// Each past input has `context - tokens` positions, of which a sequence fills
// the last. Its mask and its positions are worked out from `starts`.
struct OnnxStep {
  Graph graph;
  std::vector<FoundAttention> layers;
};

struct OnnxDecoderFile {
  Model model;
  std::optional<int64_t> head_size;  // For a model that leaves it open.
};

// `widens` turns the model's f16 and bf16 arithmetic into f32.
absl::StatusOr<OnnxStep> ImportStep(const OnnxDecoderFile& file,
                                    const RunShape& run, bool widens = false);

bool HasPastInputs(const Model& model);

}  // namespace tilewright
