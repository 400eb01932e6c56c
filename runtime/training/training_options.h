// What to train, and how.

#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "ir/dtype.h"
#include "optimizer/spec.h"  // IWYU pragma: export

namespace tilewright {

// The mean of -log softmax(logits)[label] over the labels that aren't ignored.
// `labels` names a feed of integers, which need not be an input of the model.
struct CrossEntropy {
  std::string logits;
  std::string labels = "labels";
  int64_t ignore_index = -100;
  // Of the classes. By default, the one that the labels lack: axis 1 or the
  // last.
  std::optional<int64_t> axis;
};

// `targets` names a feed of the output's type and shape.
struct MeanSquaredError {
  std::string output;
  std::string targets = "targets";
};

// A tensor of the model that has one element.
struct ModelLoss {
  std::string name;
};

using Loss = std::variant<CrossEntropy, MeanSquaredError, ModelLoss>;

// With B batches in a step, A accumulated micro-batches in each and R replicas,
// an anchor's result has these leading axes, less those of size one.
struct Anchor {
  enum class Kind : uint8_t {
    kAll,     // [B, A, R]
    kFinal,   // [R]: the last micro-batch.
    kSum,     // [R]: the sum over B and A, in f32.
    kEveryN,  // [B / n, A, R]: the last batch of each n.
  };
  Kind kind = Kind::kAll;
  int64_t n = 1;
};

// The name by which an anchor asks for the loss's gradient of a tensor.
inline std::string GradientName(const std::string& tensor) {
  return "grad:" + tensor;
}

struct TrainingOptions {
  Loss loss;
  OptimizerSpec optimizer;
  // By a tensor's name, a GradientName, or "loss".
  std::map<std::string, Anchor> anchors;
  // Each batch is one update, on the mean gradient of its micro-batches.
  int64_t batches_per_step = 1;
  int64_t accumulation = 1;
  uint64_t seed = 0;
  // Names or globs of initializers. With no `trainable`, all that are floats of
  // rank one or more, besides batch-norm statistics and operands that set
  // shapes.
  std::optional<std::vector<std::string>> trainable;
  std::vector<std::string> frozen;
  // Overrides the model's own mode for batch norm and dropout.
  std::optional<bool> training_mode;
  // By default it is automatic in fp16 and fp8, and otherwise fixed at 1.
  std::optional<LossScaling> loss_scaling;
  // Of momentum and the other moments: f32, f16 or bf16.
  DType optimizer_state = DType::kF32;
  // Without them, a weight is kept only in 16 bits: the model's own, or else
  // the precision's.
  bool master_weights = true;
  // For every rounding of a weight or of the optimizer's state to 16 bits.
  bool stochastic_rounding = false;
  // Copies of the model, each on chips and micro-batches of its own.
  int64_t replicas = 1;
  // Each replica keeps and updates only its share of the optimizer's state.
  bool shard_optimizer = false;

  // In a step.
  int64_t micro_batches_of_replica() const {
    return batches_per_step * accumulation;
  }
  int64_t micro_batches() const {
    return micro_batches_of_replica() * replicas;
  }
};

}  // namespace tilewright
