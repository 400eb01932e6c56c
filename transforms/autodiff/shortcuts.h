// Formulas of several ops whose gradient is much cheaper as a whole: softmax,
// log-softmax, and standardising, as in batch and layer norm. Each needs only
// its own result kept, and skips the terms that cancel.

#pragma once

#include <functional>
#include <optional>

#include "transforms/autodiff/site.h"

namespace tilewright::autodiff {

struct Shortcut {
  Value source;
  Values skipped;  // The values between, which get no share of the gradient.
  std::function<Value(Value)> gradient;  // The source's, from the result's.
};

std::optional<Shortcut> FindShortcut(Value result);

}  // namespace tilewright::autodiff
