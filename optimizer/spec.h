// The user's description of an optimizer. Python, the command line and
// checkpoints all fill in these structs, and Optimizer::Create checks them.

#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "support/fields.h"

namespace tilewright {

// The value of one hyper-parameter. One that isn't set is a constant, at its
// default.
struct OptimizerSetting {
  // PyTorch's name, such as "lr". Its betas are "beta1" and "beta2".
  std::string name;
  // A switch, such as "nesterov", is 0 or 1.
  double value = 0;
  // A constant is compiled in, and any other value can change between steps.
  // Switches and "initial_accumulator_value" are constant whatever this says.
  bool is_constant = false;
  // The weight that this applies to. If empty, it applies to every weight with
  // no setting of its own.
  std::string tensor;
  TW_FIELDS(OptimizerSetting, name, value, is_constant, tensor)
};

// Gradient clipping by norm: the group's gradients are scaled together, by
// max_norm / max(max_norm, their norm).
struct ClipGroup {
  double max_norm = 1;
  bool is_constant = false;
  // Names or globs of weights. If empty, all of them.
  std::vector<std::string> tensors;
  TW_FIELDS(ClipGroup, max_norm, is_constant, tensors)
};

struct OptimizerSpec {
  // "sgd", "adam", "adamw", "adamax", "lamb", "adagrad", "rmsprop" or
  // "adadelta", in any case.
  std::string kind = "sgd";
  std::vector<OptimizerSetting> settings;
  std::vector<ClipGroup> clip_groups;
  TW_FIELDS(OptimizerSpec, kind, settings, clip_groups)
};

// The loss is multiplied by a scale, and the gradients divided by it, so that
// small ones survive in f16. The defaults are PyTorch's.
struct LossScaling {
  // An automatic scale halves when a gradient is not finite, which skips that
  // update, and doubles after `growth_interval` updates in a row.
  bool automatic = true;
  double scale = 65536;  // The initial scale, or the fixed one.
  int64_t growth_interval = 2000;

  static LossScaling Fixed(double scale) { return {false, scale}; }
  bool scales() const { return automatic || scale != 1; }
  TW_FIELDS(LossScaling, automatic, scale, growth_interval)
};

}  // namespace tilewright
