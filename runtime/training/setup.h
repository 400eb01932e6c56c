// A model and training options that have been checked against each other.

#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "importer/trainable_model.h"
#include "optimizer/optimizer.h"
#include "runtime/options.h"
#include "runtime/replicas/collectives.h"
#include "runtime/training/training_options.h"

namespace tilewright {

// What an anchor's name refers to.
struct AnchorTarget {
  enum class Kind : uint8_t { kTensor, kGradient, kLoss };
  std::string name;
  Anchor anchor;
  Kind kind = Kind::kTensor;
  std::string tensor;
};

struct TrainingSetup {
  static absl::StatusOr<TrainingSetup> Create(const Model& model,
                                              TrainingOptions options,
                                              const Options& common);

  // The state on the device is the variables, the optimizer's state, and these.
  enum Extra : uint8_t {
    kHyperParameters,
    kUpdates,
    kSeed,
    kRandomCounter,
    kLossScale,
    kCleanUpdates,  // Since the loss scale last changed.
    kSkippedUpdates,
    kReplica,  // The numbers of all, of which each has its own as a shard.
    kExtras
  };
  int64_t IndexOf(Extra extra) const {
    return std::ssize(variables) + std::ssize(optimizer.state()) + extra;
  }
  static DType TypeOf(Extra scalar);
  // The name and type of each, as a whole.
  std::vector<NamedType> State() const;
  std::vector<Tensor> InitialState() const;
  // Whether each replica has a shard of it, rather than a copy.
  bool IsSharded(int64_t index) const;
  // As one replica holds it.
  std::vector<NamedType> DeviceState() const;
  bool shards() const {
    return options.shard_optimizer && options.replicas > 1;
  }
  bool IsFrozen(const std::string& name) const;

  Model model;
  TrainableModel trainable;
  TrainingOptions options;
  // The optimizer's weights, then frozen weights and batch-norm statistics.
  // Those are state too, so that a checkpoint can set them. With no master
  // weights, the first may be narrower than the model has them.
  std::vector<Initializer> variables;
  Optimizer optimizer;
  std::vector<AnchorTarget> anchors;
  std::optional<Precision> precision;
  LossScaling scaling;
  Collectives collectives;
  DType sent_gradients = DType::kF32;  // Between replicas.
  // What the user should know of the model and the options.
  std::vector<std::string> warnings;
};

}  // namespace tilewright
