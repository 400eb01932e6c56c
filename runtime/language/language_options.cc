#include "runtime/language/language_options.h"

#include <array>
#include <bit>
#include <cmath>

#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "support/text.h"

namespace tilewright {
namespace {

constexpr auto kRows = std::to_array<LanguageOptionRow>({
    {"batch", "The sequences that decode together; 1 by default",
     &LanguageOptions::batch, kMaxBatch},
    {"context", "The most tokens of a sequence; 4096 by default",
     &LanguageOptions::context, kMaxContext},
    {"kv_cache",
     "The cache's type: fp32, fp16, bf16, or any format of weights"},
    {"prefill_chunk", "The prompt tokens that one run takes; 128 by default",
     &LanguageOptions::prefill_chunk, kMaxPrefillChunk},
    {"prompt_tokens", "The prompt's length in an estimate; 128 by default",
     &LanguageOptions::prompt_tokens, kMaxContext},
    {"new_tokens", "The tokens to generate; 128 by default",
     &LanguageOptions::new_tokens, kMaxContext},
});

absl::Status NotACount(const LanguageOptionRow& row, std::string_view text) {
  return Invalid(row.name, " must be a whole number from 1 to ", row.most,
                 ", not ", Printable(text));
}

}  // namespace

absl::Span<const LanguageOptionRow> LanguageOptionTable() { return kRows; }

absl::Status LanguageOptionRow::Set(std::string_view text,
                                    LanguageOptions& options) const {
  if (count != nullptr) {
    if (!absl::SimpleAtoi(text, &(options.*count).emplace()))
      return NotACount(*this, text);
  } else if (const std::optional<DType> type = ParseFloatType(text)) {
    options.kv_cache = *type;
  } else if (const std::optional<Packing> format = ParsePacking(text)) {
    options.kv_cache = *format;
  } else {
    return Invalid(name, " is ", Quoted(text),
                   ". Supported: fp32, fp16, bf16, ",
                   absl::StrJoin(WordsOf(Packing()), ", "));
  }
  return CheckLanguageOptions(options);
}

absl::Status CheckLanguageOptions(const LanguageOptions& options) {
  for (const LanguageOptionRow& row : kRows) {
    const int64_t value =
        row.count != nullptr ? (options.*row.count).value_or(1) : 1;
    if (row.count != nullptr && (value < 1 || value > row.most))
      return NotACount(row, absl::StrCat(value));
  }
  if (const int64_t chunk = options.prefill_chunk.value_or(1);
      !std::has_single_bit<uint64_t>(chunk))
    return Invalid("prefill_chunk must be a power of two, not ", chunk);
  return absl::OkStatus();
}

absl::Status CheckGenerateOptions(const GenerateOptions& options) {
  if (options.max_new_tokens < 0 || options.max_new_tokens > kMaxContext)
    return Invalid("max_new_tokens must be from 0 to ", kMaxContext, ", not ",
                   options.max_new_tokens);
  if (const double value = options.temperature.value_or(0);
      !std::isfinite(value) || value < 0)
    return Invalid("temperature must be zero or more, not ", value);
  if (const int64_t value = options.top_k.value_or(1); value < 1)
    return Invalid("top_k must be one or more, not ", value);
  if (const double value = options.top_p.value_or(1);
      std::isnan(value) || value <= 0 || value > 1)
    return Invalid("top_p must be above zero and at most one, not ", value);
  return absl::OkStatus();
}

}  // namespace tilewright
