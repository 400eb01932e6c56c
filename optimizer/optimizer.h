// An optimizer (SGD, Adam and so on) bound to a list of weights. It describes
// the optimizer state, and builds the weight update as IR.

#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/types/span.h"
#include "ir/builder.h"      // IWYU pragma: export
#include "optimizer/spec.h"  // IWYU pragma: export
#include "support/status.h"

namespace tilewright {

struct NamedType {
  std::string name;
  TensorType type;
};

// Callbacks for computing norms when each replica holds only a shard of every
// weight, gradient and optimizer state tensor.
struct Sharding {
  // Zeroes the padding in a shard. `elements` is the whole tensor's size.
  std::function<Value(Value shard, int64_t elements)> zero_padding;
  // Sums a vector over the replicas.
  std::function<Value(Value vector)> total;
};

// Weights and gradients are in the order of Optimizer::weights(), and state in
// that of Optimizer::state().
struct UpdateInputs {
  Values weights;
  Values gradients;  // Each of its weight's shape, and of any float type.
  Values state;
  Value hyper_parameters;  // Of the type of Optimizer::HyperParameters().
  Value updates;           // An i64 scalar: the number of earlier updates.
  // A bool scalar. Where it is false, the weights and state stay as they are.
  std::optional<Value> applies;
  // A u64 scalar, which makes rounding to 16 bits stochastic.
  std::optional<Value> rounding_key;
  // If set, the tensors above are shards, and gradients are padded with zeros.
  std::optional<Sharding> sharding;
};

// How optimizer state is stored. The update is computed in f32 at least.
struct OptimizerStorage {
  DType state = DType::kF32;  // Or f16 or bf16.
  bool master_weights = true;
};

struct UpdateOutputs {
  Values weights;
  Values state;
};

// Cheap to copy, and never changes.
class Optimizer {
 public:
  static absl::StatusOr<Optimizer> Create(OptimizerSpec spec,
                                          std::vector<NamedType> weights,
                                          OptimizerStorage storage = {});

  // Returns an optimizer for `spec` that can be swapped in without recompiling:
  // it must have the same state and graph. If not, the error lists every
  // mismatch.
  absl::StatusOr<Optimizer> Replacement(OptimizerSpec spec) const;
  // For the same weights, two keys are equal just when Replacement succeeds.
  std::string CacheKey() const;

  const OptimizerSpec& spec() const;
  const std::vector<NamedType>& weights() const;

  // The optimizer state tensors, named by PyTorch's term and the weight, as in
  // "exp_avg:fc.weight". They have the storage's type, or f64 for f64 weights.
  // In 16 bits, squares are stored as square roots ("root_exp_avg_sq:"). A
  // low-precision weight may have a "master:" copy, which the update reads.
  const std::vector<NamedType>& state() const;
  // Returns the state before the first update, given the values of weights().
  std::vector<Tensor> InitialState(absl::Span<const Tensor> weights) const;

  // Packs the hyper-parameters that can change between steps into a small
  // tensor. It is never empty, and a Replacement keeps its type.
  Tensor HyperParameters() const;

  // Appends one update, weight by weight.
  UpdateOutputs Update(Builder& builder, const UpdateInputs& inputs) const;

 private:
  struct Contents;
  explicit Optimizer(std::shared_ptr<const Contents> contents);

  std::shared_ptr<const Contents> contents_;
};

}  // namespace tilewright
