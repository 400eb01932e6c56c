// Fused gradients for patterns of several ops: softmax, log-softmax, and the
// normalisation in batch and layer norm. Each is much cheaper than going op by
// op: it keeps only the pattern's result, and skips the terms that cancel.

#pragma once

#include <functional>
#include <optional>

#include "transforms/autodiff/site.h"

namespace tilewright::autodiff {

struct Shortcut {
  Value source;
  Values skipped;  // Intermediate values, which get no gradient.
  std::function<Value(Value)> gradient;  // Result's gradient to source's.
};

// Returns the shortcut if `result` is the output of one of these patterns.
std::optional<Shortcut> FindShortcut(Value result);

}  // namespace tilewright::autodiff
