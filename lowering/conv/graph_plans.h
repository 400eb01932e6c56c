// Plans all the convs and matmuls of a graph and its bodies.

#pragma once

#include <optional>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/functional/function_ref.h"
#include "lowering/conv/neighbours.h"
#include "lowering/conv/plan_cache.h"
#include "lowering/conv/plan_options.h"
#include "lowering/layout/creators.h"

namespace tilewright {

class GraphPlans {
 public:
  // `products` are the convs and matmuls. Their graph must outlive the result.
  static absl::StatusOr<GraphPlans> Make(
      std::vector<ProductOp> products, const Target& target,
      const PlanOptions& options,
      absl::FunctionRef<int64_t(const Op&)> budget_of, PlanCache& cache,
      ThreadPool& pool);

  const ProductOp& product(const Op& op) const {
    return products_[indices_.at(&op)];
  }
  const Choice& choice(const Op& op) const {
    return choices_[indices_.at(&op)];
  }
  const ProductOp& leader(const Op& op) const {
    return products_[product(op).leader.value_or(indices_.at(&op))];
  }

  // Returns the layout, with tiles assigned, that `op` wants for an operand.
  std::optional<Wish> WishFor(const Target& target, const Op& op,
                              int operand) const;

 private:
  std::vector<ProductOp> products_;
  std::vector<Choice> choices_;
  absl::flat_hash_map<const Op*, int> indices_;  // Only looked up.
};

}  // namespace tilewright
