#include "lowering/conv/graph_plans.h"

#include <deque>
#include <utility>

#include "lowering/conv/plan_text.h"
#include "lowering/layout/propagation.h"
#include "support/text.h"

namespace tilewright {
namespace {

// What a layer knows of itself, with no look at the ops around it.
ConvProblem Alone(const ProductOp& product) {
  const ConvProblem& p = product.geometry.problem;
  ConvProblem alone{p.types,     p.sizes, p.strides,
                    p.dilations, p.zeros, p.gapped_axes};
  alone.remote = p.remote;
  alone.unpack = p.unpack;
  alone.group_bytes = p.group_bytes;
  for (const Port port : kOperands)
    alone.resident[port] =
        RouteTo(*product.graph, product.op->operands[port]).is_resident;
  return alone;
}

// Siblings share a plan, so a pin on any of them parts them all.
void PartSiblings(std::vector<ProductOp>& products,
                  const PlanOptions& options) {
  std::vector<bool> parts(products.size(), !options.with_neighbours);
  for (const ProductOp& product : products) {
    if (!product.leader) continue;
    auto pin_of = [&](const ProductOp& one) {
      const auto pin = options.pinned.find(one.name);
      return pin == options.pinned.end() ? "" : pin->second;
    };
    if (pin_of(product) != pin_of(products[*product.leader]))
      parts[*product.leader] = true;
  }
  for (ProductOp& product : products) {
    if (!product.leader || !parts[*product.leader]) continue;
    product.leader.reset();
    product.geometry.problem.sharers = {1, 1};
  }
}

}  // namespace

absl::StatusOr<GraphPlans> GraphPlans::Make(
    std::vector<ProductOp> products, const Target& target,
    const PlanOptions& options, absl::FunctionRef<int64_t(const Op&)> budget_of,
    PlanCache& cache, ThreadPool& pool) {
  PartSiblings(products, options);
  GraphPlans plans;
  std::vector<Menu> menus(products.size());
  std::deque<ConvPlan> pinned;
  std::vector<PlanCache::Request> requests;
  std::vector<Menu*> asking;
  for (int i = 0; i < std::ssize(products); ++i) {
    const ProductOp& product = products[i];
    const ConvProblem& problem = product.geometry.problem;
    plans.indices_[product.op] = i;
    if (product.geometry.all_zero) continue;
    menus[i] = {.budget = budget_of(*product.op),
                .takes_first = !options.with_neighbours};
    const auto pin = options.pinned.find(product.name);
    if (pin == options.pinned.end()) {
      requests.emplace_back(options.with_neighbours ? problem : Alone(product),
                            menus[i].budget);
      asking.push_back(&menus[i]);
      continue;
    }
    absl::StatusOr<ConvPlan> plan =
        ParsePlan(target, problem, pin->second, menus[i].budget);
    ABSL_RETURN_IF_ERROR(InContext(
        plan.status(), "the plan pinned for " + Quoted(product.name)));
    menus[i].plans = {&pinned.emplace_back(*std::move(plan)), 1};
    menus[i].takes_first = true;
  }
  const auto answers = cache.Get(target, requests, pool);
  for (size_t i = 0; i < answers.size(); ++i) asking[i]->plans = *answers[i];
  plans.choices_ = ChoosePlans(target, products, menus);
  plans.products_ = std::move(products);
  return plans;
}

std::optional<Wish> GraphPlans::WishFor(const Target& target, const Op& op,
                                        int operand) const {
  const ProductOp& wisher = product(op);
  const ConvGeometry& geometry = wisher.geometry;
  if (geometry.all_zero || operand > 1) return std::nullopt;
  const auto port = static_cast<Port>(operand);
  // An earlier product has decided already, and this one knows.
  const std::optional<Link>& link = wisher.links[port];
  if (link && link->port != kOutput && link->route.is_resident)
    return std::nullopt;
  std::optional<Layout> layout =
      Unwind(WishedHome(target, Restate(geometry.problem, choice(op).plan.form),
                        choice(op), port),
             port == kInput ? geometry.input : geometry.weights,
             wisher.graph->type(op.operands[operand]).shape);
  if (!layout) return std::nullopt;
  return Wish{
      port == kInput ? Wish::Priority::kInput : Wish::Priority::kWeights,
      *std::move(layout)};
}

}  // namespace tilewright
