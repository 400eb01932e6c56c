// Checks a spec against an optimizer's parameters and a model's weights, and
// finds the values that hold for each weight.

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

struct Parameter {
  std::string_view name;
  double default_value;
  Domain domain;
};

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

  // In an order that doesn't depend on that of the spec's settings. The other
  // fields give positions in this.
  std::vector<Number> numbers;
  // For each weight, by the parameter's name.
  std::vector<std::map<std::string_view, int>> of_weight;
  std::vector<Clip> clips;
};

absl::StatusOr<Settings> ResolveSettings(const OptimizerSpec& spec,
                                         absl::Span<const Parameter> parameters,
                                         absl::Span<const std::string> weights);

// The shortest text that reads back the same.
std::string ExactText(double value);

}  // namespace tilewright::optimizer
