// The basis of rewriting passes: copies a graph op by op, and lets a rule
// replace or drop each op.

#pragma once

#include <optional>

#include "absl/functional/function_ref.h"
#include "ir/builder.h"  // IWYU pragma: export
#include "support/status.h"

namespace tilewright {

class Rewriter {
 public:
  // Returns the new graph's replacements for the results of the old `op`, or
  // nullopt to copy it. An empty list drops the op, and then nothing may ask
  // for its results. Ops that the rule adds take op's origin.
  using Rule = absl::FunctionRef<std::optional<Values>(const Op& op,
                                                       Rewriter& rewriter)>;

  // Inputs are always copied, and outputs keep their names and types.
  static absl::StatusOr<Graph> Run(const Graph& graph, Rule rule);

  Builder& builder() { return builder_; }
  // The new graph's counterpart of a value of the old graph.
  Value operator[](ValueId old) const { return values_[old]; }
  Values OperandsOf(const Op& old) const;

 private:
  explicit Rewriter(const Graph& graph) : values_(graph.value_count()) {}

  Builder builder_;
  IdVector<ValueId, Value> values_;
};

}  // namespace tilewright
