// Use analysis for mixed precision: finds how each value is used, which decides
// whether it may be stored in 16 bits. Below, "matmul" covers convs too.

#pragma once

#include <functional>
#include <vector>

#include "absl/types/span.h"
#include "ir/graph.h"

namespace tilewright {

// How one value is used, directly or through views.
struct Role {
  // It becomes an index, an angle or a bit pattern, with no 16-bit matmul on
  // the way, so it must not be rounded.
  bool exact = false;
  // A 16-bit matmul depends on it within the same loop iteration. So this is
  // false for an optimizer's values.
  bool feeds = false;
  bool factor = false;  // It is an operand of a 16-bit matmul.
  // It is an output, or its maximum is taken, as for a softmax. Either should
  // get all the digits and range that it was computed with.
  bool unrounded = false;
  bool summed = false;  // An add or mul reduction reads it.
  bool read = false;    // Some other op reads it.
  bool kept = false;    // An op that is told to stay in f32 reads it.

  Role& operator|=(const Role& other);
};

inline constexpr Role kOutputRole = {.unrounded = true, .read = true};

struct Roles {
  IdVector<ValueId, Role> values;
  // For each op, whether it must stay in f32: it is told to, or is a matmul
  // that makes a Fourier transform, or sums a few terms to make coordinates or
  // angles.
  IdVector<OpId, bool> stays_wide;
};

// Whether a node, by its name, may run in 16 bits.
using MayNarrow = std::function<bool(const std::string&)>;

// `outputs` has the roles of the graph's first outputs.
Roles FindRoles(const Graph& graph, absl::Span<const Role> outputs,
                const MayNarrow& may_narrow);

// The roles of the outputs of an if's or a loop's bodies.
std::vector<Role> BodyOutputRoles(const Op& op, const Roles& outer);

}  // namespace tilewright
