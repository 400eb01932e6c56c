// `tilewright llm`: a language model's speed, and its tokens.

#pragma once

#include "cli/commands.h"
#include "runtime/language/language_model.h"

namespace tilewright {

struct LlmFlags {
  LanguageOptions language;
  std::vector<Tokens> prompts;  // With none, it is an estimate.
  GenerateOptions generate;
  bool perplexity = false;  // Of the prompts, in place of new tokens.
};

absl::Status LlmCommand(const LanguageSource& source, const Options& options,
                        const LlmFlags& flags, const ReportFlags& report);

}  // namespace tilewright
