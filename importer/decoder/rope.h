// The frequencies of rotary position embeddings (rope), with the scalings that
// stretch a model's context: linear, dynamic, yarn, longrope and llama3.

#pragma once

#include <optional>
#include <vector>

#include "importer/decoder/json_object.h"

namespace tilewright::importer {

struct Rope {
  // In radians a position. Channel i of a head turns with channel i + size().
  std::vector<double> frequencies;
  double magnitude = 1;  // Of the cosines and sines.
  // In longrope, a sequence longer than `short_length` has these instead.
  std::vector<double> long_frequencies;
  std::optional<int64_t> short_length;
  // Dynamic scaling changes the frequencies at every token past this.
  std::optional<int64_t> longest;
  // The context that yarn stretches the original one to.
  int64_t stretched_context = 0;
};

// What a model's type and its other fields say.
struct RopeDefaults {
  int64_t head_size = 2;
  int64_t trained_context = 1;
  double theta = 1e4;
  // As in Phi-3: a part of each head may turn, and all scalings are longrope.
  bool is_partial = false;
};

// Errors stay with `config`.
Rope ReadRope(JsonObject& config, const RopeDefaults& defaults);

}  // namespace tilewright::importer
