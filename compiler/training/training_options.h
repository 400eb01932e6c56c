// The options of a training session: the loss, the optimizer, batching,
// precision and replicas.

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
  // The class axis. By default, the one that the labels lack: axis 1 or the
  // last.
  std::optional<int64_t> axis;
  TW_FIELDS(CrossEntropy, logits, labels, ignore_index, axis)
};

// `targets` names a feed of the output's type and shape.
struct MeanSquaredError {
  std::string output;
  std::string targets = "targets";
  TW_FIELDS(MeanSquaredError, output, targets)
};

// A loss that the model computes itself, as a tensor of one element.
struct ModelLoss {
  std::string name;
  TW_FIELDS(ModelLoss, name)
};

using Loss = std::variant<CrossEntropy, MeanSquaredError, ModelLoss>;

// An anchor is a tensor that each step returns to the user, such as an
// activation or a gradient. With B batches in a step, A accumulated
// micro-batches in each and R replicas, it has these leading axes, less those
// of size one.
struct Anchor {
  enum class Kind : uint8_t {
    kAll,     // [B, A, R]
    kFinal,   // [R]: the last micro-batch.
    kSum,     // [R]: the sum over B and A, in f32.
    kEveryN,  // [B / n, A, R]: the last batch of each n.
  };
  Kind kind = Kind::kAll;
  int64_t n = 1;
  TW_FIELDS(Anchor, kind, n)
};

// The name by which an anchor asks for the loss's gradient of a tensor.
inline std::string GradientName(const std::string& tensor) {
  return "grad:" + tensor;
}

struct TrainingOptions {
  Loss loss;
  OptimizerSpec optimizer;
  // Keyed by a tensor's name, a GradientName, or "loss".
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
  // The type of momentum and the other moments: f32, f16 or bf16.
  DType optimizer_state = DType::kF32;
  // If false, a weight is kept only in 16 bits: in the model's own 16-bit type,
  // or else the precision's.
  bool master_weights = true;
  // Applies to every rounding of a weight or of optimizer state to 16 bits.
  bool stochastic_rounding = false;
  // Data-parallel copies of the model, each with its own chips and
  // micro-batches.
  int64_t replicas = 1;
  // Each replica keeps and updates only its share of the optimizer's state.
  bool shard_optimizer = false;

  // The micro-batches in one step, for one replica and for all.
  int64_t micro_batches_of_replica() const {
    return batches_per_step * accumulation;
  }
  int64_t micro_batches() const {
    return micro_batches_of_replica() * replicas;
  }
  TW_FIELDS(TrainingOptions, loss, optimizer, anchors, batches_per_step,
            accumulation, seed, trainable, frozen, training_mode, loss_scaling,
            optimizer_state, master_weights, stochastic_rounding, replicas,
            shard_optimizer)
};

}  // namespace tilewright
