#include "runtime/inference_session.h"

#include <algorithm>
#include <mutex>
#include <optional>
#include <utility>

#include "backend/timing/joint_profile.h"
#include "compiler/remedies.h"
#include "runtime/absent_weights.h"
#include "runtime/calibration.h"
#include "runtime/model_notes.h"
#include "runtime/nan_warning.h"
#include "runtime/segment_cache.h"
#include "runtime/store/executable_file.h"
#include "simulator/system/pipeline.h"
#include "support/files.h"
#include "support/interrupt.h"
#include "support/text.h"

namespace tilewright {
namespace {

Profile ProfileOf(const CompiledSegment& segment) {
  Profile profile = segment.device->profile();
  profile.MergeFrom(segment.notes);
  return profile;
}

// Adds the segment's outputs to `bindings`.
absl::Status RunSegment(CompiledSegment& segment, Bindings& bindings) {
  std::vector<Tensor> inputs;
  for (const std::string& name : segment.inputs) {
    const std::optional<Tensor>& value = bindings.at(name).value;
    if (!value) {
      return absl::FailedPreconditionError(absl::StrCat(
          "a shape depends on what the model computes, so the value of the "
          "input ",
          Quoted(name), " must be given"));
    }
    inputs.push_back(*value);
  }
  ABSL_ASSIGN_OR_RETURN(const std::vector<Tensor> results,
                        segment.device->Run(inputs));
  for (size_t i = 0; i < results.size(); ++i) {
    bindings[segment.outputs[i].first] = {results[i].type(), results[i]};
  }
  return absl::OkStatus();
}

// An estimate runs nothing on the device, so where a shape in `segment` depends
// on the results of earlier ones, the host computes them.
absl::Status RunOnHostBefore(int segment, const Model& model, Options options,
                             Bindings& bindings) {
  options.backend = BackendKind::kHost;
  options.dump_ir.clear();
  SegmentCache cache(model, options);
  const int left_out = model.segment_count() - segment;
  for (int i = 0; i < cache.model().segment_count() - left_out; ++i) {
    BindRandomKey(options.seed, 0, i, bindings);
    ABSL_ASSIGN_OR_RETURN(CompiledSegment * earlier, cache.Get(i, bindings));
    ABSL_RETURN_IF_ERROR(RunSegment(*earlier, bindings));
  }
  return absl::OkStatus();
}

absl::StatusOr<Profile> EstimateWith(SegmentCache& cache, const Model& model,
                                     const Options& options,
                                     const TensorMap& feeds) {
  ABSL_ASSIGN_OR_RETURN(Bindings bindings, BindInputs(model, options, feeds));
  std::vector<Profile> profiles;
  for (int i = 0; i < cache.model().segment_count(); ++i) {
    BindRandomKey(options.seed, 0, i, bindings);
    absl::StatusOr<CompiledSegment*> compiled = cache.Get(i, bindings);
    if (absl::IsFailedPrecondition(compiled.status())) {
      ABSL_RETURN_IF_ERROR(
          RunOnHostBefore(i, cache.model(), options, bindings));
      BindRandomKey(options.seed, 0, i, bindings);
      compiled = cache.Get(i, bindings);
    }
    ABSL_ASSIGN_OR_RETURN(const CompiledSegment* segment, compiled);
    for (const auto& [name, type] : segment->outputs)
      bindings.try_emplace(name, Binding{type});
    Profile& profile = profiles.emplace_back(ProfileOf(*segment));
    if (!segment->falls_back) continue;
    for (const std::string& node : profile.host_ops()) {
      profile.add_warnings("the estimate takes the result of " + Quoted(node) +
                           " at its largest. A run counts what happens");
    }
  }
  Profile profile = JoinProfiles(profiles);
  AddModelNotes(model, SamplesIn(model, bindings, &Binding::type), profile);
  ABSL_RETURN_IF_ERROR(CheckPins(options.planning, profile));
  ABSL_RETURN_IF_ERROR(CheckCuts(options, profile));
  return profile;
}

// `outcome` is a profile or a status.
template <typename Outcome>
Outcome Remedied(const Outcome& outcome, const Model& model,
                 const Options& options, const TensorMap& feeds) {
  // Fed values may decide shapes, but the other feeds' shapes are to change.
  std::map<std::string, Dims> shapes;
  const Bindings bound = BindInputs(model, options, feeds).value_or(Bindings());
  for (const auto* inputs : {&model.inputs(), &model.optional_inputs()}) {
    for (const Declaration& input : *inputs) {
      if (const auto at = bound.find(input.name); at != bound.end())
        shapes[input.name] = at->second.type.shape;
    }
  }
  auto estimate = [&](const Options& other) {
    TensorMap kept = feeds;
    std::erase_if(kept, [&](const auto& feed) {
      return other.shapes.contains(feed.first) &&
             other.shapes.at(feed.first) != feed.second.shape();
    });
    return Estimate(model, other, kept);
  };
  return WithRemedies(outcome, {model, options, std::move(shapes), estimate});
}

std::vector<Declaration> Declare(const Ports& ports) {
  std::vector<Declaration> declarations;
  for (const auto& [name, type] : ports) {
    std::vector<Dimension> shape;
    for (const int64_t size : type.shape) shape.push_back({size});
    declarations.push_back({name, type.dtype, std::move(shape)});
  }
  return declarations;
}

CompiledSegment SegmentOf(ExecutableFile file, const Options& options,
                          ThreadPool& pool) {
  CompiledSegment segment{
      .outputs = std::move(file.results),
      .device = Simulate(std::move(file.package), pool, options.checked)};
  BindRandomKey(0, 0, 0, segment.key);
  segment.key.begin()->second.value.reset();  // Any key serves.
  for (const auto& [name, type] : file.inputs) segment.key[name] = {type};
  for (const auto& [name, type] : file.operands) segment.inputs.push_back(name);
  return segment;
}

}  // namespace

struct InferenceSession::State {
  State(Model model, Options options, Peaks peaks)
      : model(std::move(model)),
        options(std::move(options)),
        cache(this->model, this->options, std::move(peaks)) {}

  State(const std::filesystem::path& path, ExecutableFile file,
        const LoadOptions& how, std::unique_ptr<ThreadPool> pool)
      : loaded_pool(std::move(pool)),
        model(Model::WithoutGraph(Declare(file.inputs), Declare(file.outputs),
                                  path)),
        options{.target = file.package.target(),
                .checks_remedies = false,
                .checked = how.checked,
                .seed = how.seed},
        cache(model, SegmentOf(std::move(file), options, *loaded_pool)) {}

  absl::Status LoadFirstSegment() {
    ABSL_ASSIGN_OR_RETURN(Bindings bindings, BindInputs(model, options, {}));
    // Whether an optional holds anything is for a run to say.
    if (!std::ranges::all_of(model.inputs(), &Declaration::is_plain))
      return absl::OkStatus();
    BindRandomKey(options.seed, 0, 0, bindings);
    ABSL_ASSIGN_OR_RETURN(CompiledSegment * first, cache.Get(0, bindings));
    return first->device->Load();
  }

  std::unique_ptr<ThreadPool> loaded_pool;  // For an executable's device.

  const Model model;
  const Options options;
  std::timed_mutex turn;
  SegmentCache cache;
  std::optional<Profile> last_run;
  uint64_t runs = 0;  // That have ended.
};

InferenceSession::InferenceSession(std::unique_ptr<State> state)
    : state_(std::move(state)) {}
InferenceSession::InferenceSession(InferenceSession&&) noexcept = default;
InferenceSession& InferenceSession::operator=(InferenceSession&&) noexcept =
    default;
InferenceSession::~InferenceSession() = default;

absl::StatusOr<InferenceSession> InferenceSession::Create(Model model,
                                                          Options options) {
  ABSL_RETURN_IF_ERROR(CheckCanRun(model, options));
  ABSL_ASSIGN_OR_RETURN(Peaks peaks, Calibrate(model, options));
  auto state = std::make_unique<State>(std::move(model), std::move(options),
                                       std::move(peaks));
  // A failed precondition is a shape or a value that only a feed can supply.
  if (absl::Status status = state->LoadFirstSegment();
      !status.ok() && !absl::IsFailedPrecondition(status)) {
    return Remedied(status, state->model, state->options, {});
  }
  return InferenceSession(std::move(state));
}

absl::StatusOr<InferenceSession> InferenceSession::Load(
    const std::filesystem::path& path, const LoadOptions& options) {
  ABSL_RETURN_IF_ERROR(CheckThreads(options.threads));
  auto pool = std::make_unique<ThreadPool>(options.threads);
  ABSL_ASSIGN_OR_RETURN(const std::string bytes, ReadFile(path));
  absl::StatusOr<ExecutableFile> file = ExecutableFile::Parse(bytes, *pool);
  ABSL_RETURN_IF_ERROR(AboutFile(path, file.status()));
  if (const Target& target = file->package.target();
      options.target && !file->IsFor(*options.target)) {
    return AboutFile(
        path,
        Invalid("was compiled for another target, ", Quoted(target.name()),
                " with ", target.tiles(), " tiles. Compile the model again"));
  }
  if (const int64_t chips = file->package.chips();
      options.chips.value_or(chips) != chips) {
    return AboutFile(path, Invalid("was compiled with chips=", chips,
                                   ". Compile the model again"));
  }
  return InferenceSession(std::make_unique<State>(path, *std::move(file),
                                                  options, std::move(pool)));
}

const Model& InferenceSession::model() const { return state_->model; }

absl::StatusOr<TensorMap> InferenceSession::Run(const TensorMap& feeds) {
  std::vector<std::string> warnings;
  return RunAndWarn(feeds, warnings);
}

absl::StatusOr<TensorMap> InferenceSession::RunAndWarn(
    const TensorMap& feeds, std::vector<std::string>& warnings) {
  ABSL_ASSIGN_OR_RETURN(Bindings bindings, BindFeeds(model(), feeds));
  ABSL_ASSIGN_OR_RETURN(const auto lock, AwaitTurn(state_->turn));
  const Options& options = state_->options;
  std::vector<Profile> profiles;
  for (int i = 0; i < state_->cache.model().segment_count(); ++i) {
    BindRandomKey(options.seed, state_->runs, i, bindings);
    ABSL_ASSIGN_OR_RETURN(CompiledSegment * segment,
                          state_->cache.Get(i, bindings));
    if (const absl::Status status = RunSegment(*segment, bindings);
        !status.ok())
      return Remedied(status, model(), options, feeds);
    profiles.push_back(ProfileOf(*segment));
  }
  Profile& profile = state_->last_run.emplace(JoinProfiles(profiles));
  profile.set_samples(SamplesIn(model(), bindings, &Binding::type));
  ABSL_RETURN_IF_ERROR(CheckPins(options.planning, profile));
  ABSL_RETURN_IF_ERROR(CheckCuts(options, profile));
  TensorMap outputs;
  for (const Declaration& output : model().outputs()) {
    for (const std::string& part : PartNames(output.name, bindings)) {
      if (const std::optional<Tensor>& value = bindings.at(part).value)
        outputs[part] = *value;
    }
  }
  if (const std::optional<std::string> warning =
          WarnOfNan(state_->cache.model(), options, state_->runs++, feeds,
                    outputs, std::move(bindings)))
    profile.add_warnings(warnings.emplace_back(*warning));
  return outputs;
}

absl::StatusOr<Profile> InferenceSession::Report() {
  ABSL_ASSIGN_OR_RETURN(const auto lock, AwaitTurn(state_->turn));
  if (std::optional<Profile> profile = state_->last_run) {
    AddModelNotes(model(), profile->samples(), *profile);
    return *std::move(profile);
  }
  return EstimateWith(state_->cache, model(), state_->options, {});
}

absl::StatusOr<Profile> Estimate(const Model& model, const Options& options,
                                 const TensorMap& feeds) {
  ABSL_RETURN_IF_ERROR(CheckOptions(model, options));
  ABSL_ASSIGN_OR_RETURN(Estimated subject,
                        WithWeightInputs({model, options, feeds}));
  // Cycles depend on whether scales are fixed, and hardly on their values.
  subject.options.fixed_scales |=
      !std::exchange(subject.options.calibration, {}).empty();
  SegmentCache cache(subject.model, subject.options);
  ABSL_ASSIGN_OR_RETURN(
      Profile profile,
      EstimateWith(cache, subject.model, subject.options, subject.feeds));
  WarnOfMissingWeights(model, profile);
  return Remedied(profile, subject.model, subject.options, subject.feeds);
}

}  // namespace tilewright
