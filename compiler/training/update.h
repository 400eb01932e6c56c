// Builds the weight update that ends a batch, as IR: the gradients are averaged
// over the replicas, loss scaling is undone, and the optimizer takes its step.
//
// `state` is always a list that begins with the setup's DeviceState().

#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "compiler/training/setup.h"

namespace tilewright {

// The origins of a step's two loops, and of the counting that goes with them.
inline Origin BatchLoop() {
  return {"batches", "Training loop", OpRole::kBatchLoop};
}
inline Origin MicroBatchLoop() {
  return {"micro-batches", "Training loop", OpRole::kMicroBatchLoop};
}

// Stochastic rounding has two random streams, separate from dropout's: one for
// the update, and one for the weights as the forward pass reads them.
enum class Rounding : uint8_t { kOfUpdates, kOfFactors };

// Returns the random key for stochastic rounding, if that is on. It is the same
// on every replica, so that their weights stay equal.
std::optional<Value> RoundingKey(const TrainingSetup& setup,
                                 const Values& state, Rounding stream);

// Which replica this is, as an i64 scalar.
Value ReplicaOf(const TrainingSetup& setup, const Values& state);

// A gradient times `factor`, in f32 at least.
Value Unscaled(Value gradient, Value factor);

// What one replica has accumulated over a batch's micro-batches.
struct BatchResult {
  Values gradients;           // The summed gradient of each trained weight.
  std::vector<bool> reached;  // Whether the loss depends on that weight.
  // The variables that the forward pass updates itself (batch-norm statistics).
  std::vector<size_t> statistics;
  std::vector<DType> sent;  // What each gradient is sent between replicas as.
};

// Applies the update to `state`. `before` is the state at the batch's start.
void AddUpdate(const TrainingSetup& setup, const BatchResult& batch,
               const Values& before, Values& state);

}  // namespace tilewright
