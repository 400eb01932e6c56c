// The end of a batch, as IR: its gradients are averaged over the replicas and
// unscaled, and the optimizer takes its step.
//
// `state` is always a list that begins with the setup's DeviceState().

#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "runtime/training/setup.h"

namespace tilewright {

// Stochastic rounding has two streams of random numbers, apart from dropout's.
enum class Rounding : uint8_t { kOfUpdates, kOfFactors };

// It is the same on every replica, so that their weights stay equal.
std::optional<Value> RoundingKey(const TrainingSetup& setup,
                                 const Values& state, Rounding stream);

// Which replica this is, as an i64 scalar.
Value ReplicaOf(const TrainingSetup& setup, const Values& state);

// A gradient times `factor`, in f32 at least.
Value Unscaled(Value gradient, Value factor);

// What the micro-batches of one replica have found.
struct BatchResult {
  Values gradients;           // Their sum, for each trained weight.
  std::vector<bool> reached;  // Whether the loss depends on that weight.
  // The variables that they have updated themselves.
  std::vector<size_t> statistics;
};

// `before` is the state at the start of the batch.
void AddUpdate(const TrainingSetup& setup, const BatchResult& batch,
               const Values& before, Values& state);

}  // namespace tilewright
