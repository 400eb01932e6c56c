// Rebuilds a graph with its ops reordered or repeated, for scheduling and
// recomputation. The caller runs the ops that do work (Footprint::Works) in any
// valid order; constants and views are copied as they are needed.

#pragma once

#include "absl/functional/function_ref.h"
#include "ir/builder.h"    // IWYU pragma: export
#include "ir/footprint.h"  // IWYU pragma: export

namespace tilewright {

class Replay {
 public:
  Replay(const Graph& graph, const Footprint& footprint);

  // Appends a copy of `op`, with `attrs` in place of its own. Later ops read
  // this copy's results.
  void Run(const Op& op, const OpAttrs& attrs, Origin origin);
  void Run(const Op& op) { Run(op, op.attrs, op.origin); }
  // Spills `root` to remote memory, where later ops will read it.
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

// Returns the op's attributes, with `rewrite` applied to each of its bodies.
absl::StatusOr<OpAttrs> WithBodies(
    const Op& op,
    absl::FunctionRef<absl::StatusOr<Graph>(const Graph&)> rewrite);

}  // namespace tilewright
