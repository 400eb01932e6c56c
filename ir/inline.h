// Inlining: copies a graph's ops into a graph that is being built.

#pragma once

#include "absl/functional/function_ref.h"
#include "absl/types/span.h"
#include "ir/builder.h"  // IWYU pragma: export

namespace tilewright {

// Adds the replacement for `op` and returns its results, or none to drop it.
using CopyOp = absl::FunctionRef<Values(const Op& op, const Values& operands)>;

// Copies the ops of `graph`, with their origins and with `args` in place of its
// inputs. Gives its outputs, default-constructed where they were dropped.
Values Inline(Builder& builder, const Graph& graph,
              absl::Span<const Value> args, CopyOp copy);

// Copies each op as it is. If the builder has failed, it gives placeholders.
Values Inline(Builder& builder, const Graph& graph,
              absl::Span<const Value> args);

}  // namespace tilewright
