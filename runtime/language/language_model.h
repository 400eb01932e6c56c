// Compiles a language model, and then estimates its speed or generates tokens.

#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "backend/profile.pb.h"
#include "ir/tensor.h"
#include "runtime/language/language_options.h"
#include "runtime/language/language_source.h"
#include "runtime/language/speed_curves.pb.h"

namespace tilewright {

using Tokens = std::vector<int64_t>;

// Calls from several threads take turns. The weights are loaded at the first
// call that computes values. If the model doesn't fit, that call gives the
// error of runtime/misfit.h.
class LanguageModel {
 public:
  static absl::StatusOr<LanguageModel> Create(
      LanguageSource source, Options options = {},
      const LanguageOptions& language = {});

  LanguageModel(LanguageModel&&) noexcept;
  LanguageModel& operator=(LanguageModel&&) noexcept;
  ~LanguageModel();

  // The report of a mean decode step, with that of the prompt in `prefill`. It
  // needs no weights, and a model that doesn't fit is no error.
  absl::StatusOr<Profile> Estimate(
      std::optional<int64_t> prompt_tokens = {},
      std::optional<int64_t> new_tokens = {}) const;

  // The new tokens of each prompt, with the end token if one came. The prompts
  // may differ in length, and run a batch at a time.
  absl::StatusOr<std::vector<Tokens>> Generate(absl::Span<const Tokens> prompts,
                                               const GenerateOptions& how = {});

  // [tokens, vocabulary] in f32. Row i is for the token after ids[i].
  absl::StatusOr<Tensor> Logits(const Tokens& ids);

  // e to the mean of -log p, over all tokens but the first.
  absl::StatusOr<double> Perplexity(const Tokens& ids);

  // Of the last prefill and decode step that ran or, before any, an estimate.
  absl::StatusOr<Profile> Report();

  // Fills in the `what_if` of one of this model's reports, as the option does.
  absl::StatusOr<Profile> WithWhatIfs(Profile report) const;

  // For a page, at the lengths of one of this model's reports. It takes a
  // compile for each batch size.
  absl::StatusOr<SpeedCurves> Curves(const Profile& report) const;

  int64_t compilations() const;  // The programs: one for each phase.
  int64_t context() const;

 private:
  struct State;
  explicit LanguageModel(std::unique_ptr<State> state);

  std::unique_ptr<State> state_;
};

}  // namespace tilewright
