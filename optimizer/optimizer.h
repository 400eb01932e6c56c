// An optimizer for a given list of weights: the state that it keeps, and its
// update as IR.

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

// What an update needs to take norms, where each replica has only a shard of
// every weight, gradient and piece of state.
struct Sharding {
  // Clears the padding in a shard of a tensor of so many elements.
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
  Value updates;           // An i64 scalar: how many came before this one.
  // A bool scalar. Where it is false, the weights and state stay as they are.
  std::optional<Value> applies;
  // A u64 scalar, which makes rounding to 16 bits stochastic.
  std::optional<Value> rounding_key;
  // If set, the tensors above are shards, and gradients are padded with zeros.
  std::optional<Sharding> sharding;
};

// How an optimizer stores what it keeps. It computes in f32 at least.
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

  // The optimizer of `spec` for the same weights, if it has the same state and
  // the same graph. If not, the error lists every mismatch.
  absl::StatusOr<Optimizer> Replacement(OptimizerSpec spec) const;
  // For the same weights, two keys are equal just when Replacement succeeds.
  std::string CacheKey() const;

  const OptimizerSpec& spec() const;
  const std::vector<NamedType>& weights() const;

  // Named as in "exp_avg:fc.weight", by PyTorch's word and the weight. It is
  // of the storage's type, or f64 for f64 weights. In 16 bits, squares are kept
  // as their roots, as in "root_exp_avg_sq:". A weight narrower than f32 may
  // have a "master:" copy, which is what the update reads.
  const std::vector<NamedType>& state() const;
  // Before the first update, given the values of weights().
  std::vector<Tensor> InitialState(absl::Span<const Tensor> weights) const;

  // The changeable values: a small tensor, never empty, and of one type for an
  // optimizer and all its replacements.
  Tensor HyperParameters() const;

  // Appends one update, weight by weight.
  UpdateOutputs Update(Builder& builder, const UpdateInputs& inputs) const;

 private:
  struct Contents;
  explicit Optimizer(std::shared_ptr<const Contents> contents);

  std::shared_ptr<const Contents> contents_;
};

}  // namespace tilewright
