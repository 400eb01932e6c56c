#include "backend/host/host_backend.h"

#include <utility>

#include "backend/host/evaluator.h"

namespace tilewright {
namespace {

class HostExecutable : public Executable {
 public:
  explicit HostExecutable(Graph graph) : graph_(std::move(graph)) {}

  absl::StatusOr<std::vector<Tensor>> Run(
      absl::Span<const Tensor> inputs) override {
    return Evaluate(graph_, inputs);
  }

  Profile profile() const override {
    Profile profile;
    profile.set_fits(true);
    return profile;
  }

 private:
  Graph graph_;
};

class HostBackend : public Backend {
 public:
  absl::Status Supports(const Op& /*op*/) const override {
    return absl::OkStatus();
  }

  absl::StatusOr<std::unique_ptr<Executable>> Compile(
      const Graph& graph) override {
    return std::make_unique<HostExecutable>(graph);
  }
};

}  // namespace

std::unique_ptr<Backend> MakeHostBackend() {
  return std::make_unique<HostBackend>();
}

}  // namespace tilewright
