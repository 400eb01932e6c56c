// The table of optimizers: each one's hyper-parameters and its update rule.

#pragma once

#include <string_view>

#include "absl/types/span.h"
#include "optimizer/step.h"

namespace tilewright::optimizer {

struct Rule {
  std::string_view kind;   // As in OptimizerSpec.
  std::string_view title;  // For messages and reports.
  absl::Span<const Parameter> parameters;
  // Gives the new weight. The state that it asks for may depend on constants,
  // but not on changeable values.
  Value (*update)(const Step&);
};

absl::Span<const Rule> Rules();

}  // namespace tilewright::optimizer
