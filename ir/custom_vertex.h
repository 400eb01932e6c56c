// Puts a vertex of one's own into a graph, from the form of a custom op or from
// another vertex's gradient.

#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "ir/compose.h"          // IWYU pragma: export
#include "ir/vertex_registry.h"  // IWYU pragma: export

namespace tilewright {

// One use of a vertex, whose gradient is wanted.
struct VertexSite {
  Values inputs;  // Broadcast to the output's rows.
  Value output;
  Value gradient;  // Of the output.
  std::vector<double> parameters;
};

// Runs a registered vertex on each row of `inputs`, which are floats of 32 bits
// or fewer. All axes but the last are broadcast, so [8, 64] and [64] give the
// kernel two rows of 64, eight times. The output has the first input's type,
// and rows of `width`: by default, as long as that input's.
Value ApplyVertex(std::string_view name, const Values& inputs,
                  absl::Span<const double> parameters = {},
                  std::optional<int64_t> width = std::nullopt);

}  // namespace tilewright
