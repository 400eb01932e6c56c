#include "runtime/inference_session.h"

#include <mutex>
#include <optional>
#include <utility>

#include "runtime/joint_profile.h"
#include "runtime/segment_cache.h"

namespace tilewright {
namespace {

absl::Status CheckOptions(const Model& model, const Options& options) {
  if (options.threads < 0 || options.threads > kMaxThreads) {
    return Invalid("threads is ", options.threads, ", but must be from 1 to ",
                   kMaxThreads);
  }
  ABSL_RETURN_IF_ERROR(InContext(CheckTarget(options.target), "the target"));
  return CheckShapeOptions(model, options);
}

Profile ProfileOf(const CompiledSegment& segment) {
  Profile profile = segment.executable->profile();
  profile.MergeFrom(segment.notes);
  return profile;
}

absl::StatusOr<Profile> EstimateWith(SegmentCache& cache, const Model& model,
                                     const Options& options,
                                     const TensorMap& feeds) {
  ABSL_ASSIGN_OR_RETURN(Bindings bindings, BindInputs(model, options, feeds));
  std::vector<Profile> profiles;
  for (int i = 0; i < model.segment_count(); ++i) {
    ABSL_ASSIGN_OR_RETURN(const CompiledSegment* segment,
                          cache.Get(i, bindings));
    for (const auto& [name, type] : segment->outputs)
      bindings.try_emplace(name, Binding{type});
    profiles.push_back(ProfileOf(*segment));
  }
  return JoinProfiles(profiles);
}

}  // namespace

struct InferenceSession::State {
  State(Model model, Options options)
      : model(std::move(model)),
        options(std::move(options)),
        cache(this->model, this->options) {}

  absl::Status LoadFirstSegment() {
    ABSL_ASSIGN_OR_RETURN(const Bindings bindings,
                          BindInputs(model, options, {}));
    ABSL_ASSIGN_OR_RETURN(CompiledSegment * first, cache.Get(0, bindings));
    return first->executable->Load();
  }

  const Model model;
  const Options options;
  std::mutex turn;
  SegmentCache cache;
  std::optional<Profile> last_run;
};

InferenceSession::InferenceSession(std::unique_ptr<State> state)
    : state_(std::move(state)) {}
InferenceSession::InferenceSession(InferenceSession&&) noexcept = default;
InferenceSession& InferenceSession::operator=(InferenceSession&&) noexcept =
    default;
InferenceSession::~InferenceSession() = default;

absl::StatusOr<InferenceSession> InferenceSession::Create(Model model,
                                                          Options options) {
  ABSL_RETURN_IF_ERROR(CheckOptions(model, options));
  auto state = std::make_unique<State>(std::move(model), std::move(options));
  // A failed precondition is a shape or a value that only a feed can supply.
  if (absl::Status status = state->LoadFirstSegment();
      !status.ok() && !absl::IsFailedPrecondition(status)) {
    return status;
  }
  return InferenceSession(std::move(state));
}

const Model& InferenceSession::model() const { return state_->model; }

absl::StatusOr<TensorMap> InferenceSession::Run(const TensorMap& feeds) {
  ABSL_ASSIGN_OR_RETURN(Bindings bindings, BindFeeds(model(), feeds));
  const std::scoped_lock lock(state_->turn);
  TensorMap values = feeds;
  std::vector<Profile> profiles;
  for (int i = 0; i < model().segment_count(); ++i) {
    ABSL_ASSIGN_OR_RETURN(CompiledSegment * segment,
                          state_->cache.Get(i, bindings));
    std::vector<Tensor> inputs;
    inputs.reserve(segment->inputs.size());
    for (const std::string& name : segment->inputs)
      inputs.push_back(values.at(name));
    ABSL_ASSIGN_OR_RETURN(const std::vector<Tensor> results,
                          segment->executable->Run(inputs));
    for (size_t j = 0; j < results.size(); ++j) {
      const std::string& name = segment->outputs[j].first;
      values[name] = results[j];
      bindings[name] = {results[j].type(), results[j]};
    }
    profiles.push_back(ProfileOf(*segment));
  }
  state_->last_run = JoinProfiles(profiles);
  TensorMap outputs;
  for (const Declaration& output : model().outputs())
    outputs[output.name] = values.at(output.name);
  return outputs;
}

absl::StatusOr<Profile> InferenceSession::Report() {
  const std::scoped_lock lock(state_->turn);
  if (const std::optional<Profile>& profile = state_->last_run) return *profile;
  return EstimateWith(state_->cache, model(), state_->options, {});
}

absl::StatusOr<Profile> Estimate(const Model& model, const Options& options,
                                 const TensorMap& feeds) {
  ABSL_RETURN_IF_ERROR(CheckOptions(model, options));
  SegmentCache cache(model, options);
  return EstimateWith(cache, model, options, feeds);
}

}  // namespace tilewright
