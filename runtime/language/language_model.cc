#include "runtime/language/language_model.h"

#include <cmath>
#include <mutex>

#include "runtime/language/runner.h"
#include "runtime/language/sampler.h"
#include "runtime/language/speed.h"
#include "runtime/misfit.h"
#include "support/interrupt.h"

namespace tilewright {
namespace {

absl::Status CheckRoom(int64_t prompt, int64_t added, int64_t context) {
  if (prompt + added <= context) return absl::OkStatus();
  return Invalid("the context is full: ", prompt, " tokens",
                 added > 0 ? absl::StrCat(" and ", added, " new ones") : "",
                 " don't fit in ", context,
                 ". Give a larger context, or fewer tokens");
}

// The sequences that share the cache at one time.
class Generation {
 public:
  Generation(Runner& runner, const DecoderFacts& facts,
             const GenerateOptions& how, int64_t batch)
      : runner_(runner),
        facts_(facts),
        how_(how),
        ids_(batch),
        positions_(batch) {}

  // The prompt takes the next slot, and gets its first token.
  absl::Status Add(const Tokens& prompt, const Sampler& sampler) {
    rows_.push_back({prompt, std::ssize(prompt), sampler});
    return Prefill(std::ssize(rows_) - 1);
  }

  // Appends the new tokens of each. A sequence that has ended repeats its last
  // step.
  absl::Status Finish(std::vector<Tokens>& results) {
    while (!std::ranges::all_of(rows_, &Row::has_ended)) {
      ABSL_ASSIGN_OR_RETURN(const Tensor logits,
                            runner_.Decode(ids_, positions_));
      for (int64_t slot = 0; slot < std::ssize(rows_); ++slot) {
        if (rows_[slot].has_ended) continue;
        if (positions_[slot] == facts_.short_length) {
          ABSL_RETURN_IF_ERROR(Prefill(slot));
        } else {
          Extend(slot, logits.As<float>().subspan(slot * facts_.vocabulary,
                                                  facts_.vocabulary));
        }
      }
    }
    for (const Row& row : rows_)
      results.emplace_back(row.ids.begin() + row.prompt, row.ids.end());
    return absl::OkStatus();
  }

 private:
  struct Row {
    Tokens ids;
    int64_t prompt = 0;
    Sampler sampler;
    bool has_ended = false;
  };

  absl::Status Prefill(int64_t slot) {
    const Tokens ids = rows_[slot].ids;
    return runner_.Prefill(
        slot, ids, std::ssize(ids) - 1,
        [&](int64_t, absl::Span<const float> logits) { Extend(slot, logits); });
  }

  void Extend(int64_t slot, absl::Span<const float> logits) {
    Row& row = rows_[slot];
    positions_[slot] = std::ssize(row.ids);
    ids_[slot] = row.ids.emplace_back(row.sampler.Choose(logits));
    row.has_ended =
        std::ssize(row.ids) - row.prompt == how_.max_new_tokens ||
        std::ranges::count(how_.end_tokens.value_or(facts_.end_tokens),
                           ids_[slot]) > 0;
  }

  Runner& runner_;
  const DecoderFacts& facts_;
  const GenerateOptions& how_;
  std::vector<Row> rows_;
  Tokens ids_;  // These two are the next decode step's.
  std::vector<int64_t> positions_;
};

}  // namespace

struct LanguageModel::State {
  const DecoderFacts& facts() const { return source.decoder().facts(); }

  absl::Status CheckTokens(const Tokens& ids, int64_t added) const {
    if (ids.empty()) return Invalid("a sequence needs at least one token");
    for (const int64_t id : ids) {
      if (id < 0 || id >= facts().vocabulary)
        return Invalid("the token ", id,
                       " is outside the vocabulary, which is from 0 to ",
                       facts().vocabulary - 1);
    }
    return CheckRoom(std::ssize(ids), added, programs.setup.context);
  }

  // `work` ends with a sequence of so many tokens, and says how many it added.
  absl::Status Run(const Tokens& prompt,
                   absl::FunctionRef<absl::StatusOr<int64_t>(Runner&)> work) {
    ABSL_ASSIGN_OR_RETURN(const auto lock, AwaitTurn(turn));
    if (!runner) {
      ABSL_RETURN_IF_ERROR(
          InContext(facts().weights,
                    "the model has no weights, so it can only be estimated"));
      if (const Profile report =
              ReportOf(programs, facts(), {std::ssize(prompt), 1});
          !report.fits())
        return DoesNotFit(report);
      runner.emplace(programs);
    }
    const absl::StatusOr<int64_t> added = work(*runner);
    if (added.ok()) {
      last = {std::ssize(prompt), *added, runner->prefill_runs(),
              *added > 1 ? runner->decode_runs() : StepRuns()};
    } else {
      runner.reset();
    }
    return added.status();
  }

  absl::Status ShowLogits(
      const Tokens& ids,
      absl::FunctionRef<void(int64_t, absl::Span<const float>)> show) {
    return Run(ids, [&](Runner& own) -> absl::StatusOr<int64_t> {
      ABSL_RETURN_IF_ERROR(own.Prefill(0, ids, 0, show));
      return 0;
    });
  }

  const LanguageSource source;
  const LanguageOptions language;
  const LanguagePrograms programs;
  std::timed_mutex turn;
  std::optional<Runner> runner;
  std::optional<LanguageRuns> last;
};

LanguageModel::LanguageModel(std::unique_ptr<State> state)
    : state_(std::move(state)) {}
LanguageModel::LanguageModel(LanguageModel&&) noexcept = default;
LanguageModel& LanguageModel::operator=(LanguageModel&&) noexcept = default;
LanguageModel::~LanguageModel() = default;

absl::StatusOr<LanguageModel> LanguageModel::Create(
    LanguageSource source, Options options, const LanguageOptions& language) {
  ABSL_ASSIGN_OR_RETURN(
      LanguageSetup setup,
      SetUp(source.decoder().facts(), std::move(options), language));
  ABSL_ASSIGN_OR_RETURN(LanguagePrograms programs,
                        CompilePrograms(source.decoder(), std::move(setup)));
  return LanguageModel(std::make_unique<State>(std::move(source), language,
                                               std::move(programs)));
}

absl::StatusOr<Profile> LanguageModel::Estimate(
    std::optional<int64_t> prompt_tokens,
    std::optional<int64_t> new_tokens) const {
  LanguageOptions asked = state_->language;
  if (prompt_tokens) asked.prompt_tokens = prompt_tokens;
  if (new_tokens) asked.new_tokens = new_tokens;
  ABSL_RETURN_IF_ERROR(CheckLanguageOptions(asked));
  auto within = [](int64_t room) {
    return std::clamp<int64_t>(room, 1, kDefaultTokens);
  };
  const int64_t prompt = asked.prompt_tokens.value_or(
      within(context() - asked.new_tokens.value_or(context() / 2)));
  const int64_t added = asked.new_tokens.value_or(within(context() - prompt));
  ABSL_RETURN_IF_ERROR(CheckRoom(prompt, added, context()));
  Profile report = ReportOf(state_->programs, state_->facts(), {prompt, added});
  return state_->programs.setup.options.what_if ? WithWhatIfs(std::move(report))
                                                : report;
}

absl::StatusOr<std::vector<Tokens>> LanguageModel::Generate(
    absl::Span<const Tokens> prompts, const GenerateOptions& how) {
  ABSL_RETURN_IF_ERROR(CheckGenerateOptions(how));
  for (const Tokens& prompt : prompts)
    ABSL_RETURN_IF_ERROR(state_->CheckTokens(prompt, how.max_new_tokens));
  if (prompts.empty() || how.max_new_tokens == 0)
    return std::vector<Tokens>(prompts.size());
  const LanguageSetup& setup = state_->programs.setup;
  std::vector<Tokens> results;
  ABSL_RETURN_IF_ERROR(state_->Run(
      prompts.back(), [&](Runner& runner) -> absl::StatusOr<int64_t> {
        for (int64_t first = 0; first < std::ssize(prompts);
             first += setup.batch()) {
          Generation generation(runner, state_->facts(), how, setup.batch());
          for (int64_t i = first;
               i < std::min(first + setup.batch(), std::ssize(prompts)); ++i)
            ABSL_RETURN_IF_ERROR(generation.Add(
                prompts[i], Sampler(how, setup.options.seed, i)));
          ABSL_RETURN_IF_ERROR(generation.Finish(results));
        }
        return std::ssize(results.back());
      }));
  return results;
}

absl::StatusOr<Tensor> LanguageModel::Logits(const Tokens& ids) {
  ABSL_RETURN_IF_ERROR(state_->CheckTokens(ids, 0));
  const TensorType type{DType::kF32,
                        {std::ssize(ids), state_->facts().vocabulary}};
  ABSL_RETURN_IF_ERROR(InContext(CheckHostTensor(type), "the logits"));
  Tensor all(type);
  ABSL_RETURN_IF_ERROR(state_->ShowLogits(
      ids, [&](int64_t position, absl::Span<const float> logits) {
        std::ranges::copy(logits, reinterpret_cast<float*>(all.mutable_data()) +
                                      position * type.shape[1]);
      }));
  return all;
}

absl::StatusOr<double> LanguageModel::Perplexity(const Tokens& ids) {
  if (ids.size() < 2) return Invalid("perplexity needs at least two tokens");
  ABSL_RETURN_IF_ERROR(state_->CheckTokens(ids, 0));
  double sum = 0;
  ABSL_RETURN_IF_ERROR(state_->ShowLogits(
      ids, [&](int64_t position, absl::Span<const float> logits) {
        if (position + 1 < std::ssize(ids))
          sum -= LogProbability(logits, ids[position + 1]);
      }));
  return std::exp(sum / static_cast<double>(ids.size() - 1));
}

absl::StatusOr<Profile> LanguageModel::Report() {
  ABSL_ASSIGN_OR_RETURN(const auto lock, AwaitTurn(state_->turn));
  const std::optional<LanguageRuns>& last = state_->last;
  if (!last) return Estimate();
  Profile report = ReportOf(state_->programs, state_->facts(), *last);
  return state_->programs.setup.options.what_if ? WithWhatIfs(std::move(report))
                                                : report;
}

absl::StatusOr<Profile> LanguageModel::WithWhatIfs(Profile report) const {
  if (report.what_if().empty())
    ABSL_RETURN_IF_ERROR(
        AddWhatIfs(state_->programs, state_->source.decoder(), report));
  return report;
}

absl::StatusOr<SpeedCurves> LanguageModel::Curves(const Profile& report) const {
  return CurvesOf(state_->programs, state_->source.decoder(), report);
}

int64_t LanguageModel::compilations() const {
  const LanguagePrograms& programs = state_->programs;
  return std::ranges::count_if(
      std::array{&programs.prefill, &programs.decode},
      [](const Package* one) { return !one->stages.empty(); });
}

int64_t LanguageModel::context() const {
  return state_->programs.setup.context;
}

}  // namespace tilewright
