// Compiles a language model's two programs. Decode takes one token of each
// sequence of the batch. Prefill takes a chunk of one sequence's prompt. They
// share their weights and their caches.

#pragma once

#include "backend/package.h"
#include "importer/decoder/decoder.h"
#include "runtime/language/language_options.h"

namespace tilewright {

// Of a prompt, and to generate, where an estimate is not told.
inline constexpr int64_t kDefaultTokens = 128;

// The options, with every default worked out.
struct LanguageSetup {
  Options options;
  int64_t context = 1;
  CacheShape caches;
  int64_t chunk = 1;
  int64_t logit_rows = 1;  // That a run of prefill gives.
  std::vector<std::string> warnings;

  int64_t batch() const { return caches.sequences; }
};

absl::StatusOr<LanguageSetup> SetUp(const DecoderFacts& facts, Options options,
                                    const LanguageOptions& language);

struct LanguagePrograms {
  LanguageSetup setup;
  bool has_remote_cache = false;
  std::optional<int64_t> window;  // The longest of the sliding windows.
  Package decode;
  Package prefill;  // It has no stages if it was not asked for.
  double compile_seconds = 0;
};

// Not fitting is no error.
absl::StatusOr<LanguagePrograms> CompilePrograms(const Decoder& decoder,
                                                 LanguageSetup setup,
                                                 bool with_prefill = true);

}  // namespace tilewright
