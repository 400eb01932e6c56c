// The flags of language models.

#include "absl/strings/numbers.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "cli/flags.h"

namespace tilewright {
namespace {

Tokens ParseTokens(const std::string& text) {
  Tokens ids;
  for (const std::string_view word :
       absl::StrSplit(text, absl::ByAnyChar("[], "), absl::SkipEmpty())) {
    if (!absl::SimpleAtoi(word, &ids.emplace_back()))
      throw CLI::ValidationError(
          "--prompt", "expected token ids, as in 1,15043, found " + text);
  }
  if (ids.empty())
    throw CLI::ValidationError("--prompt", "it has no token ids");
  return ids;
}

}  // namespace

void AddLanguageFlags(CLI::App& parent, LlmFlags& flags) {
  CLI::App& command = *parent.add_option_group("Language models");
  for (const LanguageOptionRow& row : LanguageOptionTable()) {
    const std::string flag = "--" + absl::StrReplaceAll(row.name, {{"_", "-"}});
    auto set = [&flags, &row, flag](const std::string& text) {
      if (const absl::Status status = row.Set(text, flags.language);
          !status.ok())
        throw CLI::ValidationError(flag, std::string(status.message()));
    };
    command.add_option_function<std::string>(flag, set, row.help)
        ->type_name(row.count != nullptr ? "INT" : "TEXT");
  }
}

void AddGenerateFlags(CLI::App& parent, LlmFlags& flags) {
  CLI::App& command =
      *parent.add_option_group("Running, which needs the weights");
  auto add_prompts = [&flags](const Texts& texts) {
    for (const std::string& text : texts)
      flags.prompts.push_back(ParseTokens(text));
  };
  CLI::Option* prompt =
      command
          .add_option_function<Texts>(
              "--prompt", add_prompts,
              "Token ids to go on from, for 16 tokens by default")
          ->type_name("ID,ID,...")
          ->allow_extra_args(false)
          ->excludes(parent.get_option("--prompt-tokens"));
  GenerateOptions& how = flags.generate;
  command
      .add_option("--temperature", how.temperature, "Above zero, it samples")
      ->needs(prompt);
  command
      .add_option("--top-k", how.top_k,
                  "Samples among so many of the likeliest tokens")
      ->needs(prompt);
  command
      .add_option("--top-p", how.top_p,
                  "Samples among the likeliest that have this probability")
      ->needs(prompt);
  command.add_option("--seed", how.seed, "For sampling")->needs(prompt);
  command
      .add_flag("--perplexity", flags.perplexity,
                "Score the prompts, and add no tokens")
      ->needs(prompt);
}

}  // namespace tilewright
