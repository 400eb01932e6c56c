// Builds the graph of a decoder-only transformer from its config. Ops and
// weights have the names of Hugging Face's modules, such as
// "model.layers.0.mlp.up_proj" and "model.layers.0.mlp.up_proj.weight".

#pragma once

#include "absl/functional/function_ref.h"
#include "importer/decoder/config.h"
#include "importer/decoder/decoder.h"

namespace tilewright::importer {

// A run of elements within a stored tensor, which is most often all of them.
struct WeightPart {
  std::string name;
  Dims stored;  // The shape of the whole.
  Dims shape;
  int64_t first = 0;
};

struct WeightSource {
  absl::FunctionRef<absl::StatusOr<Parameter>(const WeightPart&)> get;
  // Whether one tensor holds a layer's experts, as transformers 5 can save
  // them.
  bool stacks_experts = false;
};

// As Decoder::Build. The arithmetic is in f32.
absl::StatusOr<Graph> BuildDecoder(const DecoderConfig& config,
                                   const RunShape& run, WeightSource weights);

}  // namespace tilewright::importer
