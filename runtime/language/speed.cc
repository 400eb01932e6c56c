#include "runtime/language/speed.h"

#include <cmath>

#include "absl/strings/str_format.h"
#include "backend/timing/activity.h"
#include "backend/timing/assumed_runs.h"
#include "backend/timing/energy.h"
#include "backend/timing/package_profile.h"
#include "compiler/what_if.h"

namespace tilewright {
namespace {

constexpr int64_t kLargestPlottedBatch = 256;

// The share of a layer's experts that so many tokens reach, if each token's are
// drawn evenly and independently.
double ExpertShare(const DecoderFacts& facts, int64_t tokens) {
  return 1 - std::pow(1 - facts.expert_share.value_or(1), tokens);
}

// Sums over the runs that start at `first`, `first + tokens` and on, before
// `end`.
LanguageWork WorkOf(const LanguagePrograms& programs, int64_t first,
                    int64_t end, int64_t tokens) {
  const int64_t block = programs.setup.caches.block;
  const int64_t window = programs.window.value_or(kMaxContext);
  LanguageWork work{0, 0, 0};
  for (int64_t start = first; start < end; start += tokens) {
    ++work.runs;
    work.blocks += start / block + 1;
    work.window_blocks +=
        start / block + 1 - std::max<int64_t>(0, start + 1 - window) / block;
  }
  return work;
}

StepRuns RunsOf(const Package& package, const LanguageWork& work) {
  StepRuns runs;
  for (const PipelineStage& stage : package.stages)
    runs.push_back(StepRunsFor(stage.chip->program, work));
  return runs;
}

StepRuns MeanDecodeRuns(const Package& decode, const LanguagePrograms& programs,
                        const DecoderFacts& facts, int64_t first, int64_t end) {
  const LanguageWork all = WorkOf(programs, first, end, 1);
  auto mean = [&](int64_t sum) { return (sum + all.runs / 2) / all.runs; };
  return RunsOf(decode, {1, mean(all.blocks), mean(all.window_blocks),
                         ExpertShare(facts, programs.setup.batch())});
}

// The chips wait while the host samples a token, and feeds it back.
void AddSampling(const Target& target, Profile& profile) {
  const int64_t cycles =
      std::llround(target.control().token_seconds() * target.clock_hz());
  Profile::Cycles& path = *profile.mutable_cycles();
  const double before = profile.runs_per_second();
  profile.set_utilisation(profile.utilisation() *
                          static_cast<double>(path.total()) /
                          static_cast<double>(path.total() + cycles));
  path.set_total(path.total() + cycles);
  path.set_host(path.host() + cycles);
  profile.set_seconds(static_cast<double>(path.total()) / target.clock_hz());
  profile.set_runs_per_second(1 / profile.seconds());
  const double share = profile.runs_per_second() / before;
  Profile::Busy& busy = *profile.mutable_busy();
  busy.set_tiles(busy.tiles() * share);
  busy.set_network(busy.network() * share);
  busy.set_memory(busy.memory() * share);
  busy.set_chip_link(busy.chip_link() * share);
  busy.set_host(busy.host() * share + static_cast<double>(cycles) /
                                          static_cast<double>(path.total()));
  if (cycles == 0) return;
  Profile::Layer& layer = *profile.add_layers();
  layer.set_name("sampling");
  layer.set_op("Host");
  layer.set_cycles(cycles);
  layer.set_bound("host");
}

Profile PhaseReport(const Package& package, const StepRuns& runs,
                    int64_t tokens = 1) {
  Profile profile = ProfileOf(package, runs);
  AddSampling(package.target(), profile);
  profile.set_samples(tokens);
  SettleEnergy(profile);
  profile.set_bound(BoundOf(profile.cycles(), profile.has_dram()));
  return profile;
}

// What one sequence's full context takes, of the bytes that the caches have.
double SequenceShare(const LanguagePrograms& programs) {
  const CacheShape& caches = programs.setup.caches;
  const int64_t spare = programs.has_remote_cache ? 0 : 1;
  return static_cast<double>(programs.setup.context) /
         static_cast<double>((caches.blocks * caches.sequences + spare) *
                             caches.block);
}

// Counts only what more caches take, and not the activations of a larger batch.
int64_t LargestBatch(const LanguagePrograms& programs, const Profile& report) {
  const Target& target = programs.decode.target();
  auto largest = static_cast<double>(kMaxBatch);
  for (const Profile* phase : {&report, &report.prefill()}) {
    for (const Profile::ChipDetail& chip : phase->details()) {
      if (chip.cache_bytes() == 0) continue;
      const Profile::Memory& memory = chip.memory();
      const int64_t spare =
          programs.has_remote_cache
              ? target.remote_bytes() - memory.remote_bytes()
          : MayStream(programs.setup.options)
              ? target.remote_bytes() - memory.weight_bytes() -
                    chip.cache_bytes()
              : (target.tile_bytes() - memory.peak_tile_bytes()) *
                    target.tiles();
      largest = std::min(largest,
                         static_cast<double>(programs.setup.batch()) *
                             (1 + static_cast<double>(spare) /
                                      static_cast<double>(chip.cache_bytes())));
    }
  }
  const auto count = std::max<int64_t>(0, static_cast<int64_t>(largest));
  return report.fits() ? std::max(count, programs.setup.batch())
                       : std::min(count, programs.setup.batch() - 1);
}

void AddMemory(const LanguagePrograms& programs, Profile& report) {
  int64_t stored = 0;
  for (const Profile::ChipDetail& chip : report.details())
    stored += chip.cache_bytes() * report.shards();
  report.set_kv_cache_bytes(
      std::llround(static_cast<double>(stored * programs.setup.batch()) *
                   SequenceShare(programs)));
  if (report.fits() && !report.prefill().fits()) {
    report.set_fits(false);
    *report.mutable_memory() = report.prefill().memory();
  }
  report.set_largest_batch(LargestBatch(programs, report));
}

int64_t MeanLength(const Profile& report) {
  return std::min(report.context(),
                  report.prompt_tokens() + (report.new_tokens() + 1) / 2);
}

SpeedCurves::Point PointOf(const LanguagePrograms& programs,
                           const DecoderFacts& facts, int64_t length) {
  const double rate =
      PhaseReport(programs.decode, MeanDecodeRuns(programs.decode, programs,
                                                  facts, length - 1, length))
          .runs_per_second();
  SpeedCurves::Point point;
  point.set_batch(programs.setup.batch());
  point.set_length(length);
  point.set_tokens_per_second_per_user(rate);
  point.set_tokens_per_second(rate * static_cast<double>(point.batch()));
  return point;
}

}  // namespace

Profile ReportOf(const LanguagePrograms& programs, const DecoderFacts& facts,
                 const LanguageRuns& runs) {
  const LanguageSetup& setup = programs.setup;
  // Prefill makes the first new token.
  const int64_t first = std::min(runs.prompt_tokens, setup.context - 1);
  const int64_t end = first + std::max<int64_t>(1, runs.new_tokens - 1);
  Profile report = PhaseReport(
      programs.decode,
      runs.decode.empty()
          ? MeanDecodeRuns(programs.decode, programs, facts, first, end)
          : runs.decode,
      setup.batch());
  LanguageWork prompt = WorkOf(programs, 0, runs.prompt_tokens, setup.chunk);
  prompt.expert_share = ExpertShare(facts, setup.chunk);
  Profile& prefill = *report.mutable_prefill() = PhaseReport(
      programs.prefill,
      runs.prefill.empty() ? RunsOf(programs.prefill, prompt) : runs.prefill,
      runs.prompt_tokens);
  if (!programs.has_remote_cache)
    prefill.add_not_timed(
        "moving weights and caches between the two programs' places on the "
        "tiles");

  report.set_batch(setup.batch());
  report.set_context(setup.context);
  report.set_prompt_tokens(runs.prompt_tokens);
  report.set_new_tokens(runs.new_tokens);
  report.set_first_token_seconds(prefill.seconds());
  report.set_tokens_per_second_per_user(report.runs_per_second());
  report.set_tokens_per_second(report.runs_per_second() *
                               static_cast<double>(setup.batch()));
  report.set_compile_seconds(programs.compile_seconds);
  report.set_joules_per_token(report.joules_per_sample());
  AddMemory(programs, report);
  report.mutable_warnings()->Add(setup.warnings.begin(), setup.warnings.end());
  if (facts.expert_share && runs.decode.empty()) {
    report.add_warnings(absl::StrFormat(
        "the estimate assumes that routing is uniform and independent for each "
        "token, so that a decode step "
        "reads %.0f%% of the experts, and a chunk of the prompt %.0f%%. A run "
        "counts what happens",
        100 * ExpertShare(facts, setup.batch()), 100 * prompt.expert_share));
  }
  return report;
}

absl::Status AddWhatIfs(const LanguagePrograms& programs,
                        const Decoder& decoder, Profile& report) {
  auto compile = [&](const Target& target) -> absl::StatusOr<Package> {
    LanguageSetup setup = programs.setup;
    setup.options.target = target;
    setup.options.shards = programs.decode.shards();
    setup.options.dump_ir.clear();
    ABSL_ASSIGN_OR_RETURN(
        const LanguagePrograms other,
        CompilePrograms(decoder, setup, /*with_prefill=*/false));
    return other.decode;
  };
  const int64_t length = MeanLength(report);
  auto measure = [&](const Package& decode) {
    return PhaseReport(decode, MeanDecodeRuns(decode, programs, decoder.facts(),
                                              length - 1, length));
  };
  ThreadPool pool(programs.setup.options.threads);
  ABSL_ASSIGN_OR_RETURN(
      *report.mutable_what_if(),
      MeasureWhatIfs(programs.decode, pool, compile, measure));
  return absl::OkStatus();
}

absl::StatusOr<SpeedCurves> CurvesOf(const LanguagePrograms& programs,
                                     const Decoder& decoder,
                                     const Profile& report) {
  SpeedCurves curves;
  if (!report.fits()) return curves;
  const LanguageSetup& own = programs.setup;
  const int64_t stride =
      own.caches.block * std::max<int64_t>(1, own.caches.blocks / 16);
  for (int64_t length = stride; length < own.context + stride; length += stride)
    *curves.add_by_length() =
        PointOf(programs, decoder.facts(), std::min(length, own.context));

  std::set<int64_t> batches = {own.batch()};
  for (int64_t batch = 1;
       batch <= std::min(report.largest_batch(), kLargestPlottedBatch);
       batch *= 2)
    batches.insert(batch);
  const int64_t length = MeanLength(report);
  for (const int64_t batch : batches) {
    LanguageSetup setup = own;
    setup.caches.sequences = batch;
    setup.options.shards = programs.decode.shards();
    setup.options.dump_ir.clear();
    ABSL_ASSIGN_OR_RETURN(
        const LanguagePrograms other,
        batch == own.batch()
            ? programs
            : CompilePrograms(decoder, setup, /*with_prefill=*/false));
    if (ProfileOf(other.decode).fits())
      *curves.add_by_batch() = PointOf(other, decoder.facts(), length);
  }
  return curves;
}

}  // namespace tilewright
