// Chooses each product's plan beside its neighbours. Its candidates are the
// planner's, and those that use a tensor where an earlier product left it. The
// one wins that is cheapest together with the best answers of the products that
// depend on it, and with the moves that it forces on other ops.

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

// What one product may choose from.
struct Menu {
  absl::Span<const ConvPlan> plans;  // Empty where the product is all zero.
  int64_t budget = 0;
  bool takes_first = false;  // Whether its neighbours have no say.
};

std::vector<Choice> ChoosePlans(const Target& target,
                                absl::Span<const ProductOp> products,
                                absl::Span<const Menu> menus);

// The layout, in the axes of the original problem, that a resident operand
// should be created in.
Layout WishedHome(const Target& target, const Restated& restated,
                  const Choice& choice, Port operand);

}  // namespace tilewright
