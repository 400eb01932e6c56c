// Chooses the plan of each conv or matmul with its neighbours in the graph in
// mind. The candidates are the planner's, plus plans that use a tensor where an
// earlier conv or matmul left it. Each is scored by its own cost, the best
// plans of those that depend on it, and the moves that it forces on other ops.

#pragma once

#include <cstdint>
#include <vector>

#include "absl/types/span.h"
#include "lowering/conv/forms.h"
#include "lowering/conv/products.h"

namespace tilewright {

struct Choice {
  ConvPlan plan;
  int64_t first_tile = 0;
};

// The candidate plans and memory budget of one conv or matmul.
struct Menu {
  absl::Span<const ConvPlan> plans;  // Empty if the result is all zero.
  int64_t budget = 0;
  bool takes_first = false;  // Whether to take plans[0], ignoring neighbours.
};

std::vector<Choice> ChoosePlans(const Target& target,
                                absl::Span<const ProductOp> products,
                                absl::Span<const Menu> menus);

// The layout, in the axes of the original problem, that a resident operand
// should be created in.
Layout WishedHome(const Target& target, const Restated& restated,
                  const Choice& choice, Port operand);

}  // namespace tilewright
