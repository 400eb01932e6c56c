// What each value of a graph is used for, which decides how narrow it may be.

#pragma once

#include <vector>

#include "absl/types/span.h"
#include "ir/graph.h"

namespace tilewright {

// All of these look through views.
struct Role {
  // It becomes an index, an angle or a bit pattern, with no narrow product on
  // the way. Rounding would make it another one.
  bool exact = false;
  // A narrow product depends on it, within one trip of each loop. So this is
  // false for an optimizer's values.
  bool feeds = false;
  bool factor = false;  // A narrow product takes it.
  // It is an output, or its maximum is taken, as for a softmax. Either should
  // get all the digits and range that it was computed with.
  bool unrounded = false;
  bool summed = false;  // A sum takes it.
  bool read = false;    // Something else does.

  Role& operator|=(const Role& other);
};

inline constexpr Role kOutputRole = {.unrounded = true, .read = true};

struct Roles {
  IdVector<ValueId, Role> values;
  // For each product, whether it is to stay in f32: a Fourier transform, or a
  // few terms that make coordinates or angles.
  IdVector<OpId, bool> stays_wide;
};

// `outputs` has the roles of the graph's first outputs.
Roles FindRoles(const Graph& graph, absl::Span<const Role> outputs);

// The roles of the outputs of an if's or a loop's bodies.
std::vector<Role> BodyOutputRoles(const Op& op, const Roles& outer);

}  // namespace tilewright
