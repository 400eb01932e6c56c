// Builds a new graph from the working ops of an old one, in any valid order and
// any number of times. Constants and views come along as they are needed.

#pragma once

#include "absl/functional/function_ref.h"
#include "ir/builder.h"    // IWYU pragma: export
#include "ir/footprint.h"  // IWYU pragma: export

namespace tilewright {

class Replay {
 public:
  Replay(const Graph& graph, const Footprint& footprint);

  // Later readers see the results of this run. `attrs` stands for the op's own.
  void Run(const Op& op, const OpAttrs& attrs, Origin origin);
  void Run(const Op& op) { Run(op, op.attrs, op.origin); }
  // Later readers see `root` in remote memory.
  void MoveToRemote(ValueId root);

  absl::StatusOr<Graph> Finish();

 private:
  Value Current(ValueId value);
  bool IsCurrent(ValueId value) const;

  const Graph& graph_;
  const Footprint& footprint_;
  Builder builder_;
  IdVector<ValueId, Value> values_;
};

// The op's attributes, with what `rewrite` makes of each of its bodies.
absl::StatusOr<OpAttrs> WithBodies(
    const Op& op,
    absl::FunctionRef<absl::StatusOr<Graph>(const Graph&)> rewrite);

}  // namespace tilewright
