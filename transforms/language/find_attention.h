// Finds attention in a graph that takes its past keys and values as inputs,
// whatever ops the exporter spelt it with. A past input is joined with new
// rows, and is then the right operand of a matmul: first the keys, and then,
// after a softmax, the values.

#pragma once

#include <set>
#include <vector>

#include "absl/status/statusor.h"
#include "ir/builder.h"

namespace tilewright {

struct FoundAttention {
  // The keys or the values.
  struct Rows {
    ValueId past;   // The input, [sequences, heads, positions, size].
    ValueId fresh;  // The new tokens' rows.
    // Whether those are [sequences, tokens, heads * size], and not as the past.
    bool is_by_token = false;
  };
  Rows keys;
  Rows values;
  // These have the elements of [sequences, heads, tokens, ...], in that order.
  ValueId queries;
  ValueId products;  // Of the queries and the keys.
  ValueId scores;    // What the softmax takes: scaled, capped and masked.
  ValueId result;
};

// In the graph's order. It is an error if a past input has no attention.
absl::StatusOr<std::vector<FoundAttention>> FindAttention(
    const Graph& graph, const std::set<ValueId>& pasts);

}  // namespace tilewright
