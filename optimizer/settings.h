// Validates an OptimizerSpec against the optimizer's hyper-parameters and the
// model's weights, and resolves each hyper-parameter's value for each weight.

#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "absl/types/span.h"
#include "optimizer/spec.h"
#include "support/status.h"

namespace tilewright::optimizer {

// The values that a hyper-parameter may take.
enum class Domain : uint8_t {
  kNonNegative,
  kPositive,
  kUpToOne,   // [0, 1]
  kBelowOne,  // [0, 1)
  kLimit,     // Positive, or infinite for none.
  // These two are always constant.
  kSwitch,
  kInitialValue,
};

struct HyperParameter {
  std::string_view name;
  double default_value;
  Domain domain;
};

// One resolved hyper-parameter value.
struct Number {
  std::string label;  // As messages name it: `lr of "fc.bias"`.
  double value = 0;
  bool is_constant = true;
};

struct Settings {
  struct Clip {
    int max_norm = 0;
    std::vector<int> weights;  // Ascending.
  };

  // All the values, in an order that doesn't depend on how the spec lists them.
  // `of_weight` and Clip::max_norm are indices into this.
  std::vector<Number> numbers;
  // For each weight, a map from hyper-parameter name to index in `numbers`.
  std::vector<std::map<std::string_view, int>> of_weight;
  std::vector<Clip> clips;
};

absl::StatusOr<Settings> ResolveSettings(
    const OptimizerSpec& spec, absl::Span<const HyperParameter> parameters,
    absl::Span<const std::string> weights);

// Returns the shortest text that parses back to exactly `value`.
std::string ExactText(double value);

}  // namespace tilewright::optimizer
