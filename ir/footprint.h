// Which tensors of a graph take room on the tiles, and when. It counts bytes as
// if they lay evenly, and leaves out the temporaries within an op.

#pragma once

#include <cstdint>
#include <vector>

#include "ir/graph.h"

namespace tilewright {

// How many of a body's first inputs its outputs overwrite.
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
  // What a root takes from its producer to its last reader. Tensors that are
  // always there, or never, count nothing.
  int64_t bytes(ValueId root) const { return bytes_[root]; }
  // The last op that reads a root, or else its producer.
  OpId last_use(ValueId root) const { return last_uses_[root]; }
  // For the op that computes a carried output in its input's place, that input.
  ValueId overwritten(OpId op) const { return overwritten_[op]; }

  // For each op, the bytes that are live while it runs, without its bodies'.
  IdVector<OpId, int64_t> Live() const;
  // The most that are, with them.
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

// Whether an input or a constant is never on the tiles.
bool IsHeldRemotely(const Graph& graph, ValueId value);

// Whether an op is a gather that, with its table in remote memory, would stream
// only the rows that it takes.
bool CanStreamRows(const Graph& graph, const Op& op);

// Of the first `state` inputs and of all constants, those on the tiles.
int64_t LastingBytes(const Graph& graph, int64_t state);

}  // namespace tilewright
