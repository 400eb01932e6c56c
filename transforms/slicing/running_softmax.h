// Decides whether a loop over the columns of a softmax may use the greatest
// score and the sum of the columns so far, in place of the final ones. It may
// if every result is a sum whose terms all have the factor exp(-max), and
// perhaps 1 / sum: each trip can then correct the earlier trips' total. That
// makes attention one pass over its keys, however the model spells it.

#pragma once

#include <map>
#include <optional>

#include "transforms/slicing/region.h"

namespace tilewright::slicing {

struct RunningSoftmax {
  OpId max;
  OpId sum;  // Invalid if no trip reads it.
  // The sums to correct, and whether their terms are divided by `sum`.
  std::map<OpId, bool> corrected;
  // Whether the model gives zeros, not NaN, for a row that is all hidden.
  bool guards_hidden_rows = false;
};

std::optional<RunningSoftmax> FindRunningSoftmax(const Graph& graph,
                                                 const Region& region);

}  // namespace tilewright::slicing
