#include "cli/llm_command.h"

#include <iostream>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"

namespace tilewright {
namespace {

absl::Status RunPrompts(LanguageModel& model, const LlmFlags& flags,
                        std::ostream& out) {
  if (flags.perplexity) {
    for (const Tokens& prompt : flags.prompts) {
      ABSL_ASSIGN_OR_RETURN(const double perplexity, model.Perplexity(prompt));
      out << absl::StrFormat("Perplexity   %.6g\n", perplexity);
    }
    return absl::OkStatus();
  }
  GenerateOptions how = flags.generate;
  how.max_new_tokens = flags.language.new_tokens.value_or(how.max_new_tokens);
  ABSL_ASSIGN_OR_RETURN(const std::vector<Tokens> answers,
                        model.Generate(flags.prompts, how));
  for (const Tokens& answer : answers)
    out << "New tokens   " << absl::StrJoin(answer, ",") << "\n";
  return absl::OkStatus();
}

}  // namespace

absl::Status LlmCommand(const LanguageSource& source, const Options& options,
                        const LlmFlags& flags, const ReportFlags& report) {
  LanguageOptions language = flags.language;
  // So that the default context holds them.
  for (const Tokens& prompt : flags.prompts)
    language.prompt_tokens =
        std::max(language.prompt_tokens.value_or(1), std::ssize(prompt));
  ABSL_ASSIGN_OR_RETURN(auto model,
                        LanguageModel::Create(source, options, language));
  if (!flags.prompts.empty()) {
    const absl::Status status = [&] {
      const Phase phase(options.on_phase, "Simulating");
      return RunPrompts(model, flags, report.json ? std::cerr : std::cout);
    }();
    if (!status.ok()) return PrintMisfit(status, report);
  }
  ABSL_ASSIGN_OR_RETURN(const Profile profile, model.Report());
  PageExtras extras;
  if (!report.page.empty()) {
    ABSL_ASSIGN_OR_RETURN(extras.curves, model.Curves(profile));
  }
  return PrintVerdict(profile, report, std::move(extras));
}

}  // namespace tilewright
