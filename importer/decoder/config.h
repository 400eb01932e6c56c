// Reads a Hugging Face config.json. Each supported model type is a row of
// defaults and traits, which are those of the transformers library.

#pragma once

#include <optional>
#include <string>
#include <vector>

#include "importer/decoder/json_object.h"
#include "importer/decoder/rope.h"
#include "ir/dtype.h"

namespace tilewright::importer {

enum class Activation : uint8_t { kSilu, kGelu, kTanhGelu, kRelu };

struct DecoderConfig {
  int64_t vocabulary = 0;
  int64_t hidden = 0;
  int64_t intermediate = 0;
  int64_t layers = 0;
  int64_t heads = 0;
  int64_t key_heads = 0;
  int64_t head_size = 0;
  int64_t trained_context = 0;
  double epsilon = 1e-6;
  Activation activation = Activation::kSilu;
  bool is_tied = false;  // Whether the output matrix is the embedding table.

  bool has_qkv_bias = false;
  bool has_output_bias = false;  // Of attention's last projection.
  bool has_mlp_bias = false;
  bool norms_heads = false;  // Of queries and keys, before they are rotated.
  // Whether one matrix holds the projections of queries, keys and values, and
  // one those of the gate and "up".
  bool is_fused = false;
  // Norms after attention and the MLP too, norms' weights that are offsets from
  // one, and embeddings times the square root of their size.
  bool has_outer_norms = false;

  double attention_scale = 1;
  std::optional<double> attention_softcap;
  std::optional<double> logit_softcap;
  std::vector<std::optional<int64_t>> windows;  // For each layer.
  Rope rope;

  int64_t experts = 0;
  int64_t experts_per_token = 0;

  std::optional<DType> saved_type;
  std::vector<int64_t> end_tokens;
  std::vector<std::string> warnings;
};

absl::StatusOr<DecoderConfig> ReadConfig(JsonObject json);

// The tokens under "eos_token_id". Some files have -1 for none.
std::vector<int64_t> EndTokensIn(JsonObject& json);

}  // namespace tilewright::importer
