// Learning-rate schedules, which scale every "lr" of an optimizer step by step.

#pragma once

#include <cstdint>
#include <string_view>

#include "runtime/training/training_options.h"
#include "support/status.h"

namespace tilewright {

// A linear warm-up, and then a decay over the steps that remain.
struct RateSchedule {
  enum class Decay : uint8_t {
    kConstant,
    kLinear,  // Down to `floor`.
    kCosine,  // Down to `floor`, along half a cosine.
    kStep,    // By `gamma` after each `every` steps.
  };
  Decay decay = Decay::kConstant;
  double floor = 0;  // As a share of the full rate.
  int64_t every = 1;
  double gamma = 1;
  int64_t warm_up = 0;  // Step i of these, from 0, has (i + 1) / warm_up.

  bool changes() const { return decay != Decay::kConstant || warm_up > 0; }
  // The share of the full rate that a step has. Steps count from 0.
  double ShareAt(int64_t step, int64_t steps) const;
};

// Sets the decay from "constant", "linear[:FLOOR]", "cosine[:FLOOR]" or
// "step:EVERY:GAMMA".
absl::Status ParseDecay(std::string_view text, RateSchedule& schedule);

// Multiplies each "lr" by `share`. They must all be changeable, and one must be
// for all weights.
absl::StatusOr<OptimizerSpec> WithScaledRates(OptimizerSpec optimizer,
                                              double share);

}  // namespace tilewright
