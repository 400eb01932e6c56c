#include "backend/host/host_backend.h"

#include <utility>

#include "backend/host/evaluator.h"

namespace tilewright {
namespace {

class HostExecutable : public Executable {
 public:
  HostExecutable(Graph graph, int64_t state)
      : graph_(std::move(graph)), state_(state) {}

  absl::StatusOr<std::vector<Tensor>> Run(absl::Span<const Tensor> inputs,
                                          Fabric* fabric) override {
    std::vector<Tensor> all = before_ = state_;
    all.insert(all.end(), inputs.begin(), inputs.end());
    ABSL_ASSIGN_OR_RETURN(all, Evaluate(graph_, all, fabric));
    const auto outputs = all.begin() + std::ssize(state_);
    state_.assign(all.begin(), outputs);
    return std::vector(outputs, all.end());
  }

  std::unique_ptr<Executable> Replicate() const override {
    return std::make_unique<HostExecutable>(*this);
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

class HostBackend : public Backend {
 public:
  absl::Status Supports(const Op& /*op*/) const override {
    return absl::OkStatus();
  }

  absl::StatusOr<std::unique_ptr<Executable>> Compile(
      const Graph& graph, int64_t state, bool /*is_part*/) override {
    return std::make_unique<HostExecutable>(graph, state);
  }
};

}  // namespace

std::unique_ptr<Backend> MakeHostBackend() {
  return std::make_unique<HostBackend>();
}

}  // namespace tilewright
