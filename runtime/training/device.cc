#include "runtime/training/device.h"

#include <algorithm>
#include <utility>

#include "absl/time/clock.h"
#include "backend/package.h"
#include "runtime/backend.h"
#include "runtime/model_notes.h"
#include "runtime/replicas/shares.h"

namespace tilewright {
namespace {

// A step that is not active holds only its program.
constexpr size_t kMaxSteps = 8;

// The setup has settled what the replicas send, and warns of any change.
Options WithoutSentType(Options options) {
  options.conv.inter_chip_partials.reset();
  for (auto& [glob, own] : options.layer_conv) own.inter_chip_partials.reset();
  return options;
}

}  // namespace

Profile CompiledStep::profile(const TrainingSetup& setup) const {
  Profile profile = replicas.profile();
  profile.set_compile_seconds(compile_seconds);
  profile.mutable_warnings()->Add(warnings.begin(), warnings.end());
  // The report has these keys on any backend.
  profile.mutable_cycles();
  Profile::Memory& memory = *profile.mutable_memory();
  memory.set_weight_bytes((memory.weight_bytes() + variable_bytes) *
                          profile.replicas());
  const Model& model = setup.model;
  AddModelNotes(model,
                SamplesIn(model, step.shapes.inputs, std::identity()) *
                    setup.options.micro_batches(),
                profile);
  return profile;
}

TrainingDevice::TrainingDevice(const TrainingSetup& setup,
                               const Options& options, Hosts& hosts)
    : setup_(setup),
      hosts_(hosts),
      state_(setup.State()),
      planning_(options.planning),
      backend_(WithoutSentType(options)) {}

absl::Status TrainingDevice::Initialise() {
  ABSL_ASSIGN_OR_RETURN(waiting_, setup_.InitialState());
  const TrainingOptions& training = setup_.options;
  Remember(absl::StrCat(
      setup_.optimizer.CacheKey(), " ", training.batches_per_step, " ",
      training.accumulation, " ", setup_.shards(), " ",
      training.stochastic_rounding, " ", setup_.scaling.automatic, " ",
      setup_.scaling.growth_interval, " ", setup_.SentType(""), " ",
      setup_.precision ? static_cast<int>(*setup_.precision) : -1));
  for (const auto& [glob, precision] : setup_.types.layer_precisions)
    Remember(absl::StrCat(glob, NameOf(precision)));
  for (const auto& [glob, conv] : setup_.types.layer_conv)
    Remember(
        absl::StrCat(glob, conv.inter_chip_partials.value_or(DType::kF32)));
  for (const auto& [glob, format] : setup_.types.weights)
    Remember(absl::StrCat(glob, format ? NameOf(*format) : ""));
  for (const Tensor& value : waiting_) Remember(value.bytes());
  return absl::OkStatus();
}

void TrainingDevice::Remember(std::string_view bytes) {
  if (hosts_.size() > 1) history_ = absl::ExtendCrc32c(history_, bytes);
}

absl::Status TrainingDevice::Agree(const CompiledStep& step) {
  if (hosts_.size() == 1) return absl::OkStatus();
  std::string own = absl::StrCat(static_cast<uint32_t>(history_));
  const Graph& graph = step.step.graph;
  for (const ValueId input : graph.inputs())
    absl::StrAppend(&own, " ", graph.type(input));
  ABSL_ASSIGN_OR_RETURN(const std::vector<std::string> all,
                        hosts_.Meet("taking a step", own));
  for (size_t rank = 1; rank < all.size(); ++rank) {
    if (all[rank] == all[0]) continue;
    return Invalid("rank ", rank,
                   " differs from rank 0 in its weights, options, optimizer, "
                   "seed, checkpoint or the shapes of its feeds. Every rank "
                   "must be given the same");
  }
  return absl::OkStatus();
}

absl::StatusOr<CompiledStep*> TrainingDevice::Compile(
    const StepShapes& shapes) {
  for (CompiledStep& known : steps_) {
    const StepShapes& held = known.step.shapes;
    if (held.inputs == shapes.inputs &&
        (!shapes.truth || held.truth == shapes.truth))
      return &known;
  }
  const absl::Time start = absl::Now();
  ABSL_ASSIGN_OR_RETURN(StepGraph step, BuildStepGraph(setup_, shapes));
  ABSL_ASSIGN_OR_RETURN(Backend::DeviceMaker make,
                        backend_.Prepare({step.graph}));
  std::unique_ptr<Device> device = make();
  ABSL_RETURN_IF_ERROR(CheckPins(planning_, device->profile()));
  ++compilations_;
  if (steps_.size() == kMaxSteps) {
    steps_.erase(std::ranges::find_if(
        steps_, [&](const CompiledStep& one) { return &one != active_; }));
  }
  steps_.push_back(
      {std::move(step), std::move(make),
       ReplicaSet(std::move(device), setup_.options.replicas, hosts_),
       absl::ToDoubleSeconds(absl::Now() - start), setup_.warnings});
  for (const Initializer& variable : setup_.variables)
    steps_.back().variable_bytes += variable.value.type().bytes();
  return &steps_.back();
}

absl::Status TrainingDevice::Activate(CompiledStep& step) {
  if (&step == active_) return absl::OkStatus();
  // A step that doesn't fit fails to load, and leaves the last one in place.
  if (active_ != nullptr && step.replicas.profile().fits()) {
    std::vector<Tensor> state(state_.size());
    for (int64_t i = 0; i < std::ssize(state); ++i) {
      ABSL_ASSIGN_OR_RETURN(state[i], Read(i));
    }
    waiting_ = std::move(state);
    active_->replicas =
        ReplicaSet(active_->make_device(), setup_.options.replicas, hosts_);
    active_ = nullptr;
  }
  ABSL_RETURN_IF_ERROR(step.replicas.Load());
  for (int64_t i = 0; i < std::ssize(state_); ++i) {
    ABSL_ASSIGN_OR_RETURN(const Tensor value, Read(i));
    ABSL_RETURN_IF_ERROR(WriteTo(step, i, value));
  }
  active_ = &step;
  waiting_.clear();
  return absl::OkStatus();
}

absl::StatusOr<Tensor> TrainingDevice::Read(int64_t index) {
  if (active_ == nullptr) return waiting_[index];
  if (!setup_.IsSharded(index)) return active_->replicas.ReadOne(index);
  ABSL_ASSIGN_OR_RETURN(const std::vector<Tensor> shards,
                        active_->replicas.ReadEach(index));
  return JoinShards(shards, state_[index].type);
}

absl::Status TrainingDevice::WriteTo(CompiledStep& step, int64_t index,
                                     const Tensor& value) const {
  return step.replicas.Write(index, [&](int64_t replica) {
    return setup_.IsSharded(index)
               ? ShardOf(value, replica, setup_.options.replicas)
               : value;
  });
}

absl::Status TrainingDevice::Write(int64_t index, const Tensor& value) {
  Remember(value.bytes());
  if (active_ != nullptr) return WriteTo(*active_, index, value);
  waiting_[index] = value;
  return absl::OkStatus();
}

}  // namespace tilewright
