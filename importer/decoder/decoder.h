// A language model as its files describe it, before it is compiled: a way to
// build its graph for any number of sequences and tokens.

#pragma once

#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "ir/builder.h"
#include "support/files.h"

namespace tilewright {

// What one run of a decoder's graph takes.
struct RunShape {
  int64_t sequences = 1;
  int64_t tokens = 1;   // New ones, of each sequence.
  int64_t context = 1;  // The longest that a sequence gets.
};

// The graph's first inputs, in this order. All are i64.
struct DecoderInputs {
  DecoderInputs(Builder& builder, const RunShape& run)
      : ids(builder.Input("input_ids",
                          {DType::kI64, {run.sequences, run.tokens}})),
        starts(builder.Input("starts", {DType::kI64, {run.sequences}})),
        slot(builder.Input("slot", {DType::kI64, {}})),
        lengths(builder.Input("lengths", {DType::kI64, {run.sequences}})) {}

  Value ids;
  Value starts;  // These two are as in op::Attend.
  Value slot;
  Value
      lengths;  // Of the sequences, with the prompt's tokens that are to come.
};

struct DecoderFacts {
  int64_t vocabulary = 0;
  std::optional<int64_t> trained_context;
  std::vector<int64_t> end_tokens;
  // The type that the weights were saved in, where the graph doesn't keep it.
  std::optional<DType> saved_type;
  // Of a layer's experts, the share that one token is routed to.
  std::optional<double> expert_share;
  // A sequence that grows past this has other rotary frequencies at all of its
  // positions, so its cache must be filled again.
  std::optional<int64_t> short_length;
  absl::Status weights;  // Why there are none to run with.
  std::vector<std::string> weight_names;
  std::vector<std::string> node_names;
  std::vector<std::string> warnings;
  Paths files;
};

// It is safe to share between threads.
class Decoder {
 public:
  virtual ~Decoder() = default;

  // The graph has attend ops. Its one output has the logits of each token of
  // each sequence, in f32. All graphs of one decoder share their parameters.
  virtual absl::StatusOr<Graph> Build(const RunShape& run) const = 0;

  virtual const DecoderFacts& facts() const = 0;
};

}  // namespace tilewright
