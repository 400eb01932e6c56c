#include "runtime/training/device.h"

#include <algorithm>
#include <utility>

#include "absl/time/clock.h"
#include "runtime/backends.h"
#include "runtime/compiled.h"

namespace tilewright {
namespace {

// Each has tile memory for all of the state, so few are kept.
constexpr size_t kMaxSteps = 3;

}  // namespace

Profile CompiledStep::profile() const {
  Profile profile = executable->profile();
  profile.set_compile_seconds(compile_seconds);
  profile.mutable_warnings()->Add(warnings.begin(), warnings.end());
  // The report has these keys on any backend.
  profile.mutable_cycles();
  profile.mutable_memory();
  return profile;
}

TrainingDevice::TrainingDevice(const TrainingSetup& setup,
                               const Options& options)
    : setup_(setup),
      planning_(options.planning),
      backend_(MakeBackend(options)),
      waiting_(setup.InitialState()) {}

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
  ABSL_ASSIGN_OR_RETURN(
      auto executable,
      backend_->Compile(step.graph, setup_.IndexOf(TrainingSetup::kExtras)));
  ABSL_RETURN_IF_ERROR(CheckPins(planning_, executable->profile()));
  ++compilations_;
  if (steps_.size() == kMaxSteps) {
    steps_.erase(std::ranges::find_if(
        steps_, [&](const CompiledStep& one) { return &one != active_; }));
  }
  steps_.push_back({std::move(step), std::move(executable),
                    absl::ToDoubleSeconds(absl::Now() - start),
                    setup_.Warnings()});
  return &steps_.back();
}

absl::Status TrainingDevice::Activate(CompiledStep& step) {
  if (&step == active_) return absl::OkStatus();
  ABSL_RETURN_IF_ERROR(step.executable->Load());
  for (int64_t i = 0; i < setup_.IndexOf(TrainingSetup::kExtras); ++i) {
    ABSL_ASSIGN_OR_RETURN(const Tensor value, Read(i));
    ABSL_RETURN_IF_ERROR(step.executable->WriteState(i, value));
  }
  active_ = &step;
  waiting_.clear();
  return absl::OkStatus();
}

absl::StatusOr<Tensor> TrainingDevice::Read(int64_t index) {
  if (active_ == nullptr) return waiting_[index];
  return active_->executable->ReadState(index);
}

absl::Status TrainingDevice::Write(int64_t index, const Tensor& value) {
  if (active_ != nullptr) return active_->executable->WriteState(index, value);
  waiting_[index] = value;
  return absl::OkStatus();
}

}  // namespace tilewright
