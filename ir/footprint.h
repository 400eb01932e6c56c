// Liveness analysis: estimates which tensors of a graph take tile memory, and
// when. It assumes that bytes spread evenly over the tiles, and ignores an op's
// own temporaries. A "root" is a stored tensor, as opposed to a view of one.

#pragma once

#include <cstdint>
#include <vector>

#include "ir/graph.h"

namespace tilewright {

// How many leading inputs of the op's body are overwritten by its outputs: a
// loop's iteration number and carried values. Zero for any other op.
int64_t CarriedBy(const Op& op);

class Footprint {
 public:
  // The first `carried` outputs overwrite as many inputs.
  Footprint(const Graph& graph, int64_t carried);

  // Whether an op does any work. Inputs, constants and views don't.
  static bool Works(const Op& op);

  // The stored tensors that a value is, or is a view of.
  const ValueIds& roots(ValueId value) const { return roots_[value]; }
  // The distinct roots of an op's operands.
  ValueIds ReadsOf(const Op& op) const;
  bool is_remote(ValueId root) const { return remote_[root]; }
  // The bytes that a root occupies from its producer to its last reader. Zero
  // for tensors that are always on the tiles, or never.
  int64_t bytes(ValueId root) const { return bytes_[root]; }
  // The last op that reads a root, or else its producer.
  OpId last_use(ValueId root) const { return last_uses_[root]; }
  // The input that `op` overwrites, if it computes a carried output in place.
  ValueId overwritten(OpId op) const { return overwritten_[op]; }

  // For each op, the bytes that are live while it runs, excluding its bodies.
  IdVector<OpId, int64_t> Live() const;
  // The most bytes live at once, including those inside bodies.
  int64_t Peak() const;

 private:
  void Add(const Op& op);

  const Graph& graph_;
  IdVector<ValueId, ValueIds> roots_;
  IdVector<ValueId, bool> remote_;
  IdVector<ValueId, int64_t> bytes_;
  IdVector<ValueId, OpId> last_uses_;
  IdVector<OpId, ValueId> overwritten_;
};

// Whether a loop carries that operand off the tiles, and stores slices into it.
bool StoresInto(const Op& loop, size_t operand);

// Whether a value is a cache, which scatters and stores update in place.
bool IsCache(const Graph& graph, ValueId value);

// Whether an op only names a place off the tiles, and moves nothing from there.
inline bool NamesRemote(const Op& op) {
  return op.Is<op::Remote>() || op.Is<op::Blank>() || op.Is<op::Pick>();
}

// Whether an input or a constant is never on the tiles.
bool IsHeldRemotely(const Graph& graph, ValueId value);

// Whether an op is a gather that, with its table in remote memory, would stream
// only the rows that it takes.
bool CanStreamRows(const Graph& graph, const Op& op);

// Returns the bytes that are always on the tiles: the state and
// all constants, except those held in remote memory.
int64_t LastingBytes(const Graph& graph);

}  // namespace tilewright
