#include "backend/host/host_device.h"

#include <utility>

#include "backend/host/evaluator.h"

namespace tilewright {
namespace {

class HostDevice : public Device {
 public:
  explicit HostDevice(Graph graph)
      : graph_(std::move(graph)), state_(graph_.state_count()) {}

  absl::StatusOr<std::vector<Tensor>> Run(absl::Span<const Tensor> inputs,
                                          Fabric* fabric) override {
    std::vector<Tensor> all = before_ = state_;
    all.insert(all.end(), inputs.begin(), inputs.end());
    ABSL_ASSIGN_OR_RETURN(all, Evaluate(graph_, all, fabric));
    const auto outputs = all.begin() + std::ssize(state_);
    state_.assign(all.begin(), outputs);
    return std::vector(outputs, all.end());
  }

  std::unique_ptr<Device> Replicate() const override {
    return std::make_unique<HostDevice>(*this);
  }

  void Undo() override { state_ = before_; }

  absl::Status WriteState(int64_t index, const Tensor& value) override {
    state_[index] = value;
    return absl::OkStatus();
  }

  absl::StatusOr<Tensor> ReadState(int64_t index) override {
    return state_[index];
  }

  Profile profile() const override {
    Profile profile;
    profile.set_fits(true);
    return profile;
  }

 private:
  Graph graph_;
  std::vector<Tensor> state_;
  std::vector<Tensor> before_;
};

}  // namespace

std::unique_ptr<Device> MakeHostDevice(Graph graph) {
  return std::make_unique<HostDevice>(std::move(graph));
}

}  // namespace tilewright
