// Trains a model. The forward pass, the backward pass and the update are one
// tile program, and the weights stay on the tiles between steps.

#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "backend/profile.pb.h"
#include "importer/model.h"                     // IWYU pragma: export
#include "runtime/feeds.h"                      // IWYU pragma: export
#include "runtime/options.h"                    // IWYU pragma: export
#include "runtime/replicas/launch.h"            // IWYU pragma: export
#include "runtime/training/evaluation.h"        // IWYU pragma: export
#include "runtime/training/training_options.h"  // IWYU pragma: export
#include "support/status.h"

namespace tilewright {

struct StepResult {
  double loss = 0;  // The mean over the step's micro-batches.
  TensorMap anchors;
};

// Each micro-batch's random numbers are a function of these two.
struct RandomState {
  uint64_t seed = 0;
  uint64_t counter = 0;  // The micro-batches since the seed was set.
};

// Calls from several threads are serialised. A rejected call changes no state.
//
// Under mpirun, the processes share the replicas. Each makes the same calls
// with the same arguments and gets the same results, but only rank 0 writes
// files.
class TrainingSession {
 public:
  // Compiles now if the shapes are known, else at each Step that brings new
  // ones.
  static absl::StatusOr<TrainingSession> Create(const Model& model,
                                                TrainingOptions training,
                                                Options options = {});

  TrainingSession(TrainingSession&&) noexcept;
  TrainingSession& operator=(TrainingSession&&) noexcept;
  ~TrainingSession();

  const TrainingOptions& training_options() const;
  // The warnings are in the report too.
  std::vector<std::string> warnings() const;

  // Each feed holds all of the step's micro-batches along axis 0, in the order
  // [batch, accumulation, replica]. A loss that is not finite is an error that
  // names the step, which is undone.
  absl::StatusOr<StepResult> Step(const TensorMap& feeds);

  // Runs the present weights in inference mode, on feeds of any batch size that
  // the model takes. It changes no state.
  absl::StatusOr<Evaluation> Evaluate(const TensorMap& feeds);

  // Gives Evaluate and ExportOnnx another model, whose weights have the same
  // names. It is for a model whose modes differ in more than batch norm and
  // dropout.
  absl::Status SetInferenceModel(const Model& model);

  // Checks the labels of a whole data set, once the shapes are known.
  absl::Status CheckData(const TensorMap& data);

  // Sets the changeable hyper-parameters, without recompiling.
  absl::Status SetOptimizer(const OptimizerSpec& optimizer);

  // The weights, frozen ones too, and the batch-norm statistics, in the model's
  // types.
  absl::StatusOr<TensorMap> Weights();

  // How many batches have updated the weights.
  absl::StatusOr<int64_t> Updates();
  // How many updates were skipped because automatic loss scaling overflowed.
  absl::StatusOr<int64_t> SkippedUpdates();
  // What the next batch's loss is multiplied by.
  absl::StatusOr<double> LossScale();
  // How many samples, along axis 0 of the first feed, all batches have seen.
  int64_t samples() const;
  // The loss of each step that this session has taken.
  std::vector<double> losses() const;
  absl::StatusOr<RandomState> GetRandomState();
  absl::Status SetRandomState(RandomState state);

  // This and ExportOnnx refuse weights that are not finite.
  absl::Status SaveCheckpoint(const std::filesystem::path& path);
  absl::Status LoadCheckpoint(const std::filesystem::path& path);
  // Writes the model with its present weights, and with batch norm and dropout
  // in inference mode.
  absl::Status ExportOnnx(const std::filesystem::path& path);

  // Returns the profile of the last step or, before any, an estimate.
  absl::StatusOr<Profile> Report();
  int64_t compilations() const;

 private:
  class State;
  explicit TrainingSession(std::unique_ptr<State> state);

  std::unique_ptr<State> state_;
};

// Estimates one step's memory and cycles without running it. Only the shapes of
// `feeds` are used.
absl::StatusOr<Profile> EstimateTraining(const Model& model,
                                         const TrainingOptions& training,
                                         const Options& options = {},
                                         const TensorMap& feeds = {});

// The first output itself if it has one element, else cross entropy on it.
Loss DefaultLoss(const Model& model);

}  // namespace tilewright
