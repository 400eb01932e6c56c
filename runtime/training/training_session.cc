#include "runtime/training/training_session.h"

#include <algorithm>
#include <cmath>
#include <mutex>
#include <utility>

#include "compiler/remedies.h"
#include "compiler/training/losses.h"
#include "optimizer/loss_scaling.h"
#include "runtime/absent_weights.h"
#include "runtime/checkpoint/checkpoint.h"
#include "runtime/not_finite.h"
#include "runtime/replicas/chips.h"
#include "runtime/training/device.h"
#include "runtime/training/evaluator.h"
#include "runtime/training/step_feeds.h"
#include "support/files.h"
#include "support/interrupt.h"
#include "support/text.h"
#include "transforms/precision/retype.h"

namespace tilewright {

using Extra = TrainingSetup::Extra;

namespace {

// A mask may be infinite from the start.
bool HasTurnedNonFinite(const Tensor& now, const Parameter& first) {
  if (IsFinite(now)) return false;
  const absl::StatusOr<Tensor> start = first.Read();
  if (!start.ok()) return true;
  for (int64_t i = 0, count = now.elements(); i < count; ++i) {
    if (!std::isfinite(now.Get(i).ToDouble()) && now.Get(i) != start->Get(i))
      return true;
  }
  return false;
}

// `outcome` is a profile or a status, and `options` are one replica's.
template <typename Outcome>
Outcome Remedied(const Outcome& outcome, const Model& model,
                 const TrainingOptions& training, Options options,
                 const StepShapes& step) {
  options.chips = options.chips.value_or(1) * training.replicas;
  std::map<std::string, Dims> shapes;
  for (const auto& [name, type] : step.inputs) shapes[name] = type.shape;
  auto estimate = [&](const Options& other) {
    return EstimateTraining(model, training, other);
  };
  return WithRemedies(outcome, {model, options, std::move(shapes), estimate});
}

}  // namespace

class TrainingSession::State {
 public:
  State(TrainingSetup setup, Options options, Hosts& hosts)
      : setup(std::move(setup)),
        options(std::move(options)),
        hosts(hosts),
        device(this->setup, this->options, hosts),
        evaluator(this->setup, this->options) {}

  absl::Status Activate(CompiledStep& step) {
    const absl::Status status = device.Activate(step);
    return status.ok() ? status
                       : Remedied(status, setup.model, setup.options, options,
                                  step.step.shapes);
  }

  // Only rank 0 calls `write`, and all learn how it went.
  absl::Status WriteOnce(std::string_view purpose,
                         absl::FunctionRef<absl::Status()> write) {
    const absl::Status status = hosts.rank() == 0 ? write() : absl::OkStatus();
    return hosts
        .Meet(purpose, status.ok() ? absl::StatusOr<std::string>("") : status)
        .status();
  }

  absl::StatusOr<CompiledStep*> CompileWithoutFeeds() {
    ABSL_ASSIGN_OR_RETURN(const StepShapes shapes,
                          ShapesOf(setup, options, {}, /*need_all=*/false));
    return device.Compile(shapes);
  }

  absl::StatusOr<uint64_t> Read(Extra extra) {
    ABSL_ASSIGN_OR_RETURN(const Tensor value,
                          device.Read(setup.IndexOf(extra)));
    return value.Get(0).bits;
  }

  absl::Status Write(Extra extra, uint64_t bits) {
    return device.Write(setup.IndexOf(extra),
                        Tensor(Scalar{TrainingSetup::TypeOf(extra), bits}));
  }

  absl::StatusOr<double> LossScale() {
    ABSL_ASSIGN_OR_RETURN(const uint64_t bits, Read(Extra::kLossScale));
    return Scalar{DType::kF32, bits}.ToDouble();
  }

  absl::Status Use(Optimizer optimizer) {
    ABSL_RETURN_IF_ERROR(device.Write(setup.IndexOf(Extra::kHyperParameters),
                                      optimizer.HyperParameters()));
    setup.optimizer = std::move(optimizer);
    return absl::OkStatus();
  }

  // The variables and the optimizer's state, which a checkpoint holds by name.
  std::vector<NamedType> Named() const {
    std::vector<NamedType> state = setup.State();
    state.resize(setup.IndexOf(Extra::kHyperParameters));
    return state;
  }

  // The packed weights come too, as the model has them.
  absl::StatusOr<TensorMap> ReadFirst(size_t count) {
    const std::vector<NamedType> named = Named();
    TensorMap tensors;
    for (size_t i = 0; i < count; ++i) {
      ABSL_ASSIGN_OR_RETURN(tensors[named[i].name],
                            device.Read(static_cast<int64_t>(i)));
    }
    for (const Initializer& own : setup.packed) {
      ABSL_ASSIGN_OR_RETURN(tensors[own.name], own.value.Read());
    }
    return tensors;
  }

  absl::StatusOr<TensorMap> Weights() {
    ABSL_ASSIGN_OR_RETURN(TensorMap weights, ReadFirst(setup.variables.size()));
    for (const Initializer& own : setup.trainable.initializers()) {
      const auto weight = weights.find(own.name);
      if (weight == weights.end()) continue;
      ABSL_ASSIGN_OR_RETURN(
          weight->second, Converted(weight->second, own.value.dtype()).Read());
    }
    return weights;
  }

  // A gradient or an update can overflow while the loss is still finite.
  absl::Status CheckVariables(uint64_t step) {
    for (int64_t i = 0; i < std::ssize(setup.variables); ++i) {
      const Initializer& start = setup.variables[i];
      if (i >= std::ssize(setup.optimizer.weights()) &&
          start.role != Initializer::Role::kStatistic)
        continue;
      ABSL_ASSIGN_OR_RETURN(const Tensor now, device.Read(i));
      if (!HasTurnedNonFinite(now, start.value)) continue;
      return absl::OutOfRangeError(absl::StrCat(
          "step ", step, " made ", Quoted(start.name),
          " NaN or infinite, though its loss was finite. The step is undone. "
          "Look for a root or a division at zero, or try a lower learning "
          "rate"));
    }
    return absl::OkStatus();
  }

  absl::Status Restore(Checkpoint checkpoint) {
    const std::vector<NamedType> named = Named();
    std::vector<Tensor> values;
    for (const auto& [name, type] : named) {
      const auto entry = checkpoint.tensors.extract(name);
      if (!entry)
        return Invalid("it has no ", Quoted(name),
                       ", so it is of another model or optimizer, or of other "
                       "storage types");
      if (entry.mapped().type() != type) {
        return Invalid("its ", Quoted(name), " is ", entry.mapped().type(),
                       ", but this model's is ", type);
      }
      values.push_back(entry.mapped());
    }
    for (const Initializer& own : setup.packed) {
      ABSL_ASSIGN_OR_RETURN(const Tensor value, own.value.Read());
      const auto entry = checkpoint.tensors.extract(own.name);
      if (entry && entry.mapped() == value) continue;
      return Invalid("its ", Quoted(own.name),
                     " is not this model's, and a packed weight can't change. "
                     "Export the trained model, and start from that");
    }
    if (!checkpoint.tensors.empty()) {
      return Invalid("it has ", Quoted(checkpoint.tensors.begin()->first),
                     ", which this model and optimizer don't");
    }
    ABSL_ASSIGN_OR_RETURN(Optimizer optimizer,
                          setup.optimizer.Replacement(checkpoint.optimizer));
    evaluator.DropWeights();
    for (int64_t i = 0; i < std::ssize(values); ++i)
      ABSL_RETURN_IF_ERROR(device.Write(i, values[i]));
    ABSL_RETURN_IF_ERROR(Write(Extra::kUpdates, checkpoint.updates));
    ABSL_RETURN_IF_ERROR(Write(Extra::kSeed, checkpoint.seed));
    ABSL_RETURN_IF_ERROR(
        Write(Extra::kRandomCounter, checkpoint.random_counter));
    // A fixed scale is this session's own option.
    const double scale = setup.scaling.automatic && checkpoint.loss_scale > 0
                             ? checkpoint.loss_scale
                             : setup.scaling.scale;
    ABSL_RETURN_IF_ERROR(
        Write(Extra::kLossScale, Scalar::FromDouble(DType::kF32, scale).bits));
    ABSL_RETURN_IF_ERROR(Write(Extra::kCleanUpdates, checkpoint.clean_updates));
    ABSL_RETURN_IF_ERROR(
        Write(Extra::kSkippedUpdates, checkpoint.skipped_updates));
    samples = checkpoint.samples;
    return Use(std::move(optimizer));
  }

  TrainingSetup setup;
  const Options options;  // Of one replica.
  Hosts& hosts;
  TrainingDevice device;
  Evaluator evaluator;
  uint64_t samples = 0;
  std::vector<double> losses;
  std::timed_mutex turn;
};

TrainingSession::TrainingSession(std::unique_ptr<State> state)
    : state_(std::move(state)) {}
TrainingSession::TrainingSession(TrainingSession&&) noexcept = default;
TrainingSession& TrainingSession::operator=(TrainingSession&&) noexcept =
    default;
TrainingSession::~TrainingSession() = default;

absl::StatusOr<TrainingSession> TrainingSession::Create(
    const Model& model, TrainingOptions training, Options options) {
  ABSL_ASSIGN_OR_RETURN(
      options, OptionsOfReplica(std::move(options), training.replicas));
  if (training.replicas % ProcessCount() != 0) {
    return Invalid("replicas is ", training.replicas,
                   ", which is no multiple of the ", ProcessCount(),
                   " processes that mpirun started");
  }
  if (ProcessRank() != 0) options.dump_ir.clear();
  ABSL_RETURN_IF_ERROR(CheckCanRun(model, options));
  ABSL_ASSIGN_OR_RETURN(
      TrainingSetup setup,
      TrainingSetup::Create(model, std::move(training), options));
  ABSL_ASSIGN_OR_RETURN(Hosts* const hosts, Hosts::Join());
  auto state =
      std::make_unique<State>(std::move(setup), std::move(options), *hosts);
  ABSL_RETURN_IF_ERROR(state->device.Initialise());
  // A failed precondition is a shape that only a feed can supply.
  const absl::StatusOr<CompiledStep*> step = state->CompileWithoutFeeds();
  if (!absl::IsFailedPrecondition(step.status())) {
    ABSL_RETURN_IF_ERROR(step.ok() ? state->Activate(**step) : step.status());
  }
  return TrainingSession(std::move(state));
}

const TrainingOptions& TrainingSession::training_options() const {
  return state_->setup.options;
}

absl::StatusOr<StepResult> TrainingSession::Step(const TensorMap& feeds) {
  ABSL_ASSIGN_OR_RETURN(const auto lock, AwaitTurn(state_->turn));
  const TrainingSetup& setup = state_->setup;
  ABSL_ASSIGN_OR_RETURN(
      const StepShapes shapes,
      ShapesOf(setup, state_->options, feeds, /*need_all=*/true));
  ABSL_ASSIGN_OR_RETURN(CompiledStep* const compiled,
                        state_->device.Compile(shapes));
  ABSL_ASSIGN_OR_RETURN(const auto inputs,
                        StepInputs(setup, compiled->step, feeds));
  ABSL_RETURN_IF_ERROR(state_->device.Agree(*compiled));
  state_->evaluator.DropWeights();
  ABSL_RETURN_IF_ERROR(state_->Activate(*compiled));
  ABSL_ASSIGN_OR_RETURN(const uint64_t updates, state_->Read(Extra::kUpdates));
  ABSL_ASSIGN_OR_RETURN(const uint64_t skipped,
                        state_->Read(Extra::kSkippedUpdates));
  const uint64_t step =
      (updates + skipped) / setup.options.batches_per_step + 1;
  ABSL_ASSIGN_OR_RETURN(const auto each, compiled->replicas.Run(inputs));
  const std::vector<Tensor> outputs = StepOutputs(setup, compiled->step, each);

  StepResult result;
  const std::vector<double> losses = outputs[0].ToDoubles();
  for (size_t i = 0; i < losses.size(); ++i) {
    if (!std::isfinite(losses[i])) {
      compiled->replicas.Undo();
      return absl::OutOfRangeError(absl::StrCat(
          "the loss is ", std::isnan(losses[i]) ? "NaN" : "infinite",
          " at step ", step, ", update ",
          updates + skipped +
              i / setup.options.accumulation / setup.options.replicas + 1,
          ". The step is undone. Check the data, or try a lower learning rate "
          "or clipping",
          state_->options.narrows()
              ? ". The compare command shows whether the precision overflows"
              : ""));
    }
    result.loss += losses[i] / static_cast<double>(losses.size());
  }
  ABSL_ASSIGN_OR_RETURN(const double scale, state_->LossScale());
  if (scale < kLeastLossScale) {
    compiled->replicas.Undo();
    return absl::OutOfRangeError(
        absl::StrCat("the gradients at step ", step,
                     " are not finite even at a loss scale of 2^-24, so no "
                     "scale can help. The step is undone"));
  }
  if (absl::Status status = state_->CheckVariables(step); !status.ok()) {
    compiled->replicas.Undo();
    return status;
  }
  for (size_t i = 0; i < setup.anchors.size(); ++i)
    result.anchors[setup.anchors[i].name] = outputs[i + 1];
  if (!feeds.empty() && !feeds.begin()->second.shape().empty()) {
    state_->samples += feeds.begin()->second.shape()[0];
  }
  state_->losses.push_back(result.loss);
  return result;
}

absl::Status TrainingSession::CheckData(const TensorMap& data) {
  ABSL_ASSIGN_OR_RETURN(const auto lock, AwaitTurn(state_->turn));
  const auto* loss = std::get_if<CrossEntropy>(&state_->setup.options.loss);
  const CompiledStep* active = state_->device.active();
  if (loss == nullptr || active == nullptr || !data.contains(loss->labels))
    return absl::OkStatus();
  const Tensor& labels = data.at(loss->labels);
  Dims micro_batch = labels.shape();
  if (!micro_batch.empty()) micro_batch[0] = active->step.prediction.shape[0];
  return CheckLabels(*loss, active->step.prediction, micro_batch, labels)
      .status();
}

std::vector<std::string> TrainingSession::warnings() const {
  const std::scoped_lock lock(state_->turn);
  return state_->setup.warnings;
}

int64_t TrainingSession::samples() const {
  const std::scoped_lock lock(state_->turn);
  return static_cast<int64_t>(state_->samples);
}

std::vector<double> TrainingSession::losses() const {
  const std::scoped_lock lock(state_->turn);
  return state_->losses;
}

absl::Status TrainingSession::SetOptimizer(const OptimizerSpec& optimizer) {
  ABSL_ASSIGN_OR_RETURN(const auto lock, AwaitTurn(state_->turn));
  ABSL_ASSIGN_OR_RETURN(Optimizer replacement,
                        state_->setup.optimizer.Replacement(optimizer));
  return state_->Use(std::move(replacement));
}

absl::StatusOr<TensorMap> TrainingSession::Weights() {
  ABSL_ASSIGN_OR_RETURN(const auto lock, AwaitTurn(state_->turn));
  return state_->Weights();
}

absl::StatusOr<Evaluation> TrainingSession::Evaluate(const TensorMap& feeds) {
  ABSL_ASSIGN_OR_RETURN(const auto lock, AwaitTurn(state_->turn));
  if (!state_->evaluator.has_weights()) {
    ABSL_ASSIGN_OR_RETURN(TensorMap weights, state_->Weights());
    ABSL_RETURN_IF_ERROR(state_->evaluator.SetWeights(std::move(weights)));
  }
  return state_->evaluator.Run(feeds);
}

absl::Status TrainingSession::SetInferenceModel(const Model& model) {
  ABSL_ASSIGN_OR_RETURN(const auto lock, AwaitTurn(state_->turn));
  state_->evaluator.SetModel(model);
  return absl::OkStatus();
}

absl::StatusOr<int64_t> TrainingSession::SkippedUpdates() {
  ABSL_ASSIGN_OR_RETURN(const auto lock, AwaitTurn(state_->turn));
  return state_->Read(Extra::kSkippedUpdates);
}

absl::StatusOr<double> TrainingSession::LossScale() {
  ABSL_ASSIGN_OR_RETURN(const auto lock, AwaitTurn(state_->turn));
  return state_->LossScale();
}

absl::StatusOr<int64_t> TrainingSession::Updates() {
  ABSL_ASSIGN_OR_RETURN(const auto lock, AwaitTurn(state_->turn));
  return state_->Read(Extra::kUpdates);
}

absl::StatusOr<RandomState> TrainingSession::GetRandomState() {
  ABSL_ASSIGN_OR_RETURN(const auto lock, AwaitTurn(state_->turn));
  RandomState random;
  ABSL_ASSIGN_OR_RETURN(random.seed, state_->Read(Extra::kSeed));
  ABSL_ASSIGN_OR_RETURN(random.counter, state_->Read(Extra::kRandomCounter));
  return random;
}

absl::Status TrainingSession::SetRandomState(RandomState state) {
  ABSL_ASSIGN_OR_RETURN(const auto lock, AwaitTurn(state_->turn));
  ABSL_RETURN_IF_ERROR(state_->Write(Extra::kSeed, state.seed));
  return state_->Write(Extra::kRandomCounter, state.counter);
}

absl::Status TrainingSession::SaveCheckpoint(
    const std::filesystem::path& path) {
  ABSL_ASSIGN_OR_RETURN(const auto lock, AwaitTurn(state_->turn));
  Checkpoint checkpoint{.optimizer = state_->setup.optimizer.spec(),
                        .samples = state_->samples};
  ABSL_ASSIGN_OR_RETURN(checkpoint.tensors,
                        state_->ReadFirst(state_->Named().size()));
  ABSL_ASSIGN_OR_RETURN(checkpoint.updates, state_->Read(Extra::kUpdates));
  ABSL_ASSIGN_OR_RETURN(checkpoint.seed, state_->Read(Extra::kSeed));
  ABSL_ASSIGN_OR_RETURN(checkpoint.random_counter,
                        state_->Read(Extra::kRandomCounter));
  if (state_->setup.scaling.scales()) {
    ABSL_ASSIGN_OR_RETURN(checkpoint.loss_scale, state_->LossScale());
  }
  ABSL_ASSIGN_OR_RETURN(checkpoint.clean_updates,
                        state_->Read(Extra::kCleanUpdates));
  ABSL_ASSIGN_OR_RETURN(checkpoint.skipped_updates,
                        state_->Read(Extra::kSkippedUpdates));
  return state_->WriteOnce("saving a checkpoint",
                           [&] { return checkpoint.Save(path); });
}

absl::Status TrainingSession::LoadCheckpoint(
    const std::filesystem::path& path) {
  ABSL_ASSIGN_OR_RETURN(Checkpoint checkpoint, Checkpoint::Load(path));
  ABSL_ASSIGN_OR_RETURN(const auto lock, AwaitTurn(state_->turn));
  return InContext(state_->Restore(std::move(checkpoint)),
                   "cannot load the checkpoint " + Quoted(path.string()));
}

absl::Status TrainingSession::ExportOnnx(const std::filesystem::path& path) {
  // It may replace the model, but not the data that the old model needs.
  const Paths& files = state_->setup.model.files();
  ABSL_RETURN_IF_ERROR(CheckResults(
      {files.begin() + (files.empty() ? 0 : 1), files.end()}, {path}));
  ABSL_ASSIGN_OR_RETURN(const TensorMap weights, Weights());
  ABSL_ASSIGN_OR_RETURN(const auto lock, AwaitTurn(state_->turn));
  return state_->WriteOnce("exporting the model", [&]() -> absl::Status {
    ABSL_ASSIGN_OR_RETURN(const std::string bytes,
                          state_->evaluator.Export(weights));
    return WriteFile(path, bytes);
  });
}

absl::StatusOr<Profile> TrainingSession::Report() {
  ABSL_ASSIGN_OR_RETURN(const auto lock, AwaitTurn(state_->turn));
  if (const CompiledStep* active = state_->device.active())
    return active->profile(state_->setup);
  ABSL_ASSIGN_OR_RETURN(const CompiledStep* step,
                        state_->CompileWithoutFeeds());
  return step->profile(state_->setup);
}

int64_t TrainingSession::compilations() const {
  const std::scoped_lock lock(state_->turn);
  return state_->device.compilations();
}

absl::StatusOr<Profile> EstimateTraining(const Model& model,
                                         const TrainingOptions& training,
                                         const Options& options,
                                         const TensorMap& feeds) {
  ABSL_ASSIGN_OR_RETURN(const Options own,
                        OptionsOfReplica(options, training.replicas));
  ABSL_RETURN_IF_ERROR(CheckOptions(model, own));
  ABSL_ASSIGN_OR_RETURN(const Estimated subject,
                        WithWeightInputs({model, own, feeds}));
  ABSL_ASSIGN_OR_RETURN(
      const TrainingSetup setup,
      TrainingSetup::Create(subject.model, training, subject.options));
  ABSL_ASSIGN_OR_RETURN(
      const StepShapes shapes,
      ShapesOf(setup, subject.options, subject.feeds, /*need_all=*/false));
  Hosts alone;
  TrainingDevice device(setup, subject.options, alone);
  ABSL_ASSIGN_OR_RETURN(const CompiledStep* step, device.Compile(shapes));
  Profile profile = step->profile(setup);
  WarnOfMissingWeights(model, profile);
  return Remedied(profile, subject.model, training, subject.options, shapes);
}

Loss DefaultLoss(const Model& model) {
  if (model.outputs().empty()) return ModelLoss();
  const Declaration& first = model.outputs().front();
  if (first.shape && first.shape->size() < 2 &&
      std::ranges::all_of(*first.shape,
                          [](const Dimension& dim) { return dim.size == 1; })) {
    return ModelLoss{first.name};
  }
  return CrossEntropy{first.name};
}

}  // namespace tilewright
