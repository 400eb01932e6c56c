// A model and its training options, validated together, and the list of state
// tensors (weights, optimizer state and counters) that follows from them.

#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "compiler/options.h"
#include "compiler/training/training_options.h"
#include "importer/trainable_model.h"
#include "optimizer/optimizer.h"
#include "transforms/parallel/collectives.h"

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
    kCleanUpdates,  // Updates since the loss scale last changed.
    kSkippedUpdates,
    kReplica,  // Replica indices, sharded so that each replica gets its own.
    kExtras
  };
  int64_t IndexOf(Extra extra) const {
    return std::ssize(variables) + std::ssize(optimizer.state()) + extra;
  }
  static DType TypeOf(Extra scalar);
  // Returns the name and the unsharded type of each state tensor.
  std::vector<NamedType> State() const;
  absl::StatusOr<std::vector<Tensor>> InitialState() const;
  // Whether each replica has a shard of this state tensor, rather than a copy.
  bool IsSharded(int64_t index) const;
  // Like State, but with the types that one replica holds.
  std::vector<NamedType> DeviceState() const;
  bool shards() const {
    return options.shard_optimizer && options.replicas > 1;
  }
  // The type in which the gradients of a node's weights go between replicas.
  DType SentType(const std::string& node) const;
  bool IsFrozen(const std::string& name) const;

  Model model;
  TrainableModel trainable;
  TrainingOptions options;
  // The trained weights, then frozen weights and batch-norm statistics. Those
  // are state too, so that a checkpoint can set them. With no master weights,
  // the trained ones may be in lower precision than in the model.
  std::vector<Initializer> variables;
  Optimizer optimizer;
  std::vector<AnchorTarget> anchors;
  std::optional<Precision> precision;
  LossScaling scaling;
  Collectives collectives;
  // They say what gradients are sent between replicas as.
  Options types;
  // Frozen weights that are packed, and so are constants rather than state.
  std::vector<Initializer> packed;
  // What the user should know of the model and the options.
  std::vector<std::string> warnings;
};

}  // namespace tilewright
