// What a language model can be told, besides the options of every model.

#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "absl/types/span.h"
#include "ir/module.h"
#include "runtime/options.h"

namespace tilewright {

inline constexpr int64_t kMaxBatch = 4096;
inline constexpr int64_t kMaxContext = int64_t{1}
                                       << 24;  // Positions stay exact in f32.
inline constexpr int64_t kMaxPrefillChunk = 8192;

struct LanguageOptions {
  std::optional<int64_t>
      batch;  // The sequences that decode together. One by default.
  // The most tokens of a sequence. By default 4,096, or what the model was
  // trained for if that is less, but enough for the two counts below.
  std::optional<int64_t> context;
  std::optional<CacheType> kv_cache;  // By default, the activations' type.
  // The prompt tokens that one run takes: a power of two, and 128 by default.
  std::optional<int64_t> prefill_chunk;
  // What an estimate is of, unless it is told. Each is 128 by default, or less
  // in a short context.
  std::optional<int64_t> prompt_tokens;
  std::optional<int64_t> new_tokens;

  bool operator==(const LanguageOptions&) const = default;
};

// The command, Python and sweeps all set the fields through these, from text.
struct LanguageOptionRow {
  const char* name;
  const char* help;
  // Null for kv_cache, which is no count.
  std::optional<int64_t> LanguageOptions::* count = nullptr;
  int64_t most = 0;

  absl::Status Set(std::string_view text, LanguageOptions& options) const;
};
absl::Span<const LanguageOptionRow> LanguageOptionTable();

absl::Status CheckLanguageOptions(const LanguageOptions& options);

struct GenerateOptions {
  int64_t max_new_tokens = 16;
  // Zero takes the likeliest token. That is the default, unless one of the next
  // three is given, which makes it one.
  std::optional<double> temperature;
  std::optional<int64_t> top_k;  // Samples among so many of the likeliest.
  std::optional<double> top_p;  // And then among the fewest that have this much
                                // of the probability.
  std::optional<uint64_t> seed;  // By default, that of the model's options.
  // A sequence ends after any of these. By default, they are the model's.
  std::optional<std::vector<int64_t>> end_tokens;
};

absl::Status CheckGenerateOptions(const GenerateOptions& options);

}  // namespace tilewright
