// The inputs of an optimizer's update rule: one weight with its gradient,
// hyper-parameters and optimizer state, and the scalars that weights share.

#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "ir/compose.h"  // IWYU pragma: export
#include "optimizer/settings.h"

namespace tilewright::optimizer {

// The forms in which a rule can read a hyper-parameter x. The host computes
// them in double, since an f32 of 0.999 holds only four digits of 1 - 0.999.
enum class Form : uint8_t {
  kPlain,
  kComplement,  // 1 - x
  kLog,
};

// Packs every Form of every non-constant hyper-parameter into one vector.
Tensor PackChangeable(const Settings& settings, DType type);

// The scalars that all weights share in one update, such as the learning rate.
// Each is added to the graph on first use.
class Scalars {
 public:
  // `packed` stands for PackChangeable's tensor.
  Scalars(const Settings& settings, Value packed, Value updates, Origin origin);

  const Settings& settings() const { return settings_; }

  Value Get(int number, Form form, DType type);
  // The number of this update, from 1.
  Value Count(DType type);
  // Memoises `compute` by `name` and the `operands` that it depends on.
  Value Once(std::string_view name, const Values& operands,
             absl::FunctionRef<Value()> compute);

 private:
  const Settings& settings_;
  Value packed_;
  Value updates_;
  Origin origin_;
  std::map<std::pair<std::string, std::vector<ValueId>>, Value> made_;
};

// What an update rule sees of one weight.
struct Step {
  // Both have the weight's type, or f32 for a low-precision weight.
  Value weight;
  Value gradient;

  int index;  // Of the weight.
  Scalars& scalars;
  // Returns the weight's next optimizer state tensor. The rule updates it by
  // assigning to the reference.
  absl::FunctionRef<Value&(std::string_view name, const TensorType& type,
                           double initial, bool is_square)>
      next_state;
  // Returns the norms of tensors of the weight's shape, including other
  // replicas' shards.
  absl::FunctionRef<Values(const Values&)> norms;

  Value Get(std::string_view name, Form form = Form::kPlain) const;
  const Number& NumberOf(std::string_view name) const;
  // False only if the hyper-parameter is a constant zero.
  bool Uses(std::string_view name) const;
  // Optimizer state of the weight's shape.
  Value& State(std::string_view name) const {
    return next_state(name, weight.type(), 0, /*is_square=*/false);
  }
  // The same, for sums and means of squares.
  Value& SquareState(std::string_view name, double initial = 0) const {
    return next_state(name, weight.type(), initial, /*is_square=*/true);
  }
};

}  // namespace tilewright::optimizer
