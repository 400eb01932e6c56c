// The table of optimizers: each one's hyper-parameters and its update rule.

#pragma once

#include <string_view>

#include "absl/types/span.h"
#include "optimizer/step.h"

namespace tilewright::optimizer {

struct Rule {
  std::string_view kind;   // As in OptimizerSpec.
  std::string_view title;  // For messages and reports.
  absl::Span<const HyperParameter> parameters;
  // Returns the new weight. Which optimizer state it asks for may depend on
  // constant hyper-parameters, but not on those that change between steps.
  Value (*update)(const Step&);
};

absl::Span<const Rule> Rules();

}  // namespace tilewright::optimizer
