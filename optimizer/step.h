// What an update rule computes with: one weight's hyper-parameters and state,
// and the scalars that it has in common with other weights.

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

// The host derives these from a number x in double, since an f32 of 0.999 holds
// only four digits of 1 - 0.999.
enum class Form : uint8_t {
  kPlain,
  kComplement,  // 1 - x
  kLog,
};

// Each form of each changeable number.
Tensor PackChangeable(const Settings& settings, DType type);

// The scalars of one update. Each is added when it is first asked for.
class Scalars {
 public:
  // `packed` stands for PackChangeable's tensor.
  Scalars(const Settings& settings, Value packed, Value updates, Origin origin);

  const Settings& settings() const { return settings_; }

  Value Get(int number, Form form, DType type);
  // The number of this update, from 1.
  Value Count(DType type);
  // Calls `compute` only once for a name and the values that it depends on.
  Value Once(std::string_view name, const Values& operands,
             absl::FunctionRef<Value()> compute);

 private:
  const Settings& settings_;
  Value packed_;
  Value updates_;
  Origin origin_;
  std::map<std::pair<std::string, std::vector<ValueId>>, Value> made_;
};

// One weight's part in an update.
struct Step {
  // These are of the weight's type, or f32 if that is narrower. A rule gives
  // the new weight.
  Value weight;
  Value gradient;

  int index;  // Of the weight.
  Scalars& scalars;
  // Gives the next piece of state. What the rule leaves in it is the new state.
  absl::FunctionRef<Value&(std::string_view name, const TensorType& type,
                           double initial, bool is_square)>
      next_state;
  // Of tensors of the weight's shape. It counts other replicas' shards too.
  absl::FunctionRef<Values(const Values&)> norms;

  Value Get(std::string_view name, Form form = Form::kPlain) const;
  const Number& NumberOf(std::string_view name) const;
  // False only for a constant zero.
  bool Uses(std::string_view name) const;
  // State of the weight's shape.
  Value& State(std::string_view name) const {
    return next_state(name, weight.type(), 0, /*is_square=*/false);
  }
  // The same, for sums and means of squares.
  Value& SquareState(std::string_view name, double initial = 0) const {
    return next_state(name, weight.type(), initial, /*is_square=*/true);
  }
};

}  // namespace tilewright::optimizer
