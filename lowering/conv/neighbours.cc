#include "lowering/conv/neighbours.h"

#include <algorithm>
#include <deque>
#include <limits>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "backend/machine/machine_model.h"
#include "backend/target.h"
#include "lowering/conv/cost.h"
#include "lowering/conv/matching.h"
#include "lowering/conv/plan_layouts.h"
#include "lowering/conv/planner.h"
#include "lowering/layout/partition.h"
#include "lowering/layout/propagation.h"
#include "lowering/placement.h"
#include "support/arithmetic.h"

namespace tilewright {
namespace {

// A tensor with more readers than this, such as an unrolled loop's weights, is
// judged by its first ones.
constexpr size_t kMaxDependents = 6;

constexpr int64_t kCodeShare = 32;

using Traces = std::array<std::optional<Trace>, 3>;

struct Candidate {
  const Restated* restated;
  Choice choice;
  int64_t cycles = 0;
};

class Chooser {
 public:
  Chooser(const Target& target, absl::Span<const ProductOp> products,
          absl::Span<const Menu> menus)
      : target_(target),
        products_(products),
        menus_(menus),
        forms_(products.size()),
        roots_(products.size()) {}

  std::vector<Choice> Run() {
    std::vector<Choice> choices(products_.size());
    for (int i = 0; i < std::ssize(products_); ++i) {
      if (menus_[i].plans.empty()) continue;
      const int leader = products_[i].leader.value_or(i);
      choices[i] = leader < i ? choices[leader] : Choose(i);
      Decide(i, {&FormOf(i, choices[i].plan.form), choices[i]});
      forms_[i].clear();
    }
    return choices;
  }

 private:
  Choice Choose(int index) {
    const Menu& menu = menus_[index];
    if (menu.takes_first) return Placed(index, menu.plans[0]);
    std::vector<Candidate> candidates = CandidatesFor(index);
    for (size_t i = 0; candidates.size() > 1 && i < candidates.size(); ++i) {
      Candidate& candidate = candidates[i];
      Decide(index, candidate);
      candidate.cycles += Handover(index, candidate);
      for (const int later : absl::MakeSpan(products_[index].dependents)
                                 .subspan(0, kMaxDependents)) {
        if (products_[later].leader == index) continue;
        candidate.cycles +=
            std::ranges::min(CandidatesFor(later), {}, &Candidate::cycles)
                .cycles;
      }
    }
    Choice best = std::ranges::min(candidates, {}, &Candidate::cycles).choice;
    std::vector<Choice>& known = known_[KindOf(index)];
    if (!std::ranges::count(known, best.plan, &Choice::plan))
      known.push_back(best);
    return best;
  }

  // Plans start after each other, so that their weights spread evenly. Equal
  // layers start alike, so that they can share their code.
  Choice Placed(int index, const ConvPlan& plan) {
    const auto [entry, is_new] = first_tiles_.try_emplace(
        std::pair(products_[index].geometry.problem.sizes, plan), next_tile_);
    if (is_new)
      next_tile_ =
          MachineModel(target_).StartAfter(next_tile_ + Product(plan.parallel));
    return {plan, entry->second};
  }

  // What decides which plans can run a product.
  ConvProblem KindOf(int index) const {
    const ConvProblem& p = products_[index].geometry.problem;
    ConvProblem kind{p.types, p.sizes, p.strides, p.dilations};
    kind.unpack = p.unpack;
    return kind;
  }

  const Restated& FormOf(int index, const ConvForm& form) {
    std::deque<Restated>& forms = forms_[index];
    const auto known = std::ranges::find(forms, form, &Restated::form);
    if (known != forms.end()) return *known;
    return forms.emplace_back(Restate(products_[index].geometry.problem, form));
  }

  Trace ResultOf(int index, const Candidate& candidate) const {
    const auto& [plan, first_tile] = candidate.choice;
    const ConvGeometry& geometry = products_[index].geometry;
    Layout home = PlanLayouts(candidate.restated->problem, plan).Home(kOutput);
    home.replicas = {first_tile};
    Trace trace =
        Follow(Follow({std::move(home), true}, candidate.restated->from_output),
               geometry.output);
    if (!geometry.pads_output()) return trace;
    return {Follow(std::move(trace), {geometry.padding}).layout};
  }

  // Records where the tensors lie whose layouts this product decides.
  void Decide(int index, const Candidate& candidate) {
    const ProductOp& product = products_[index];
    if (product.dependents.empty()) return;
    roots_[index][kOutput] = ResultOf(index, candidate);
    for (const Port port : kOperands) {
      if (!product.geometry.problem.resident[port]) continue;
      const Route& route = product.routes[port];
      const Dims& shape = product.graph->type(route.root).shape;
      const std::optional<Layout> home = Unwind(
          WishedHome(target_, *candidate.restated, candidate.choice, port),
          route.views, shape);
      roots_[index][port] = {home.value_or(Layout::Whole(shape)),
                             home.has_value()};
    }
  }

  // Elementwise ops and reductions move a result that lies in no grid.
  int64_t Handover(int index, const Candidate& candidate) const {
    const ProductOp& product = products_[index];
    const ValueId result = product.op->results[0];
    const Trace trace = ResultOf(index, candidate);
    const int64_t move = MachineModel(target_).ExchangeCycles(
        product.graph->type(result).packed_bytes() / target_.tiles());
    int64_t cycles = 0;
    for (const std::vector<View>& views :
         RoutesToReaders(*product.graph, result))
      cycles += Follow(trace, views).is_home ? 0 : move;
    return cycles;
  }

  // Links to products that are yet to choose count for nothing.
  Traces TracesOf(int index) const {
    Traces traces;
    for (const Port port : kPorts) {
      const std::optional<Link>& link = products_[index].links[port];
      if (!link) continue;
      const std::optional<Trace>& root = roots_[link->product][link->port];
      if (!root) continue;
      Trace& trace = traces[port].emplace(Follow(*root, link->route.views));
      trace.is_home = trace.is_home && link->route.is_exact;
    }
    return traces;
  }

  std::vector<Candidate> CandidatesFor(int index) {
    const Menu& menu = menus_[index];
    const Traces traces = TracesOf(index);
    const ConvProblem& problem = products_[index].geometry.problem;
    std::vector<Candidate> candidates;
    auto offer = [&](const Restated& restated, Choice choice,
                     const Arrivals& arrivals, int64_t budget) {
      const ConvCost cost = ConvCostModel(target_, restated, choice.plan)
                                .Of(choice.plan, arrivals);
      if (cost.bytes > budget) return;
      candidates.push_back(
          {&restated, std::move(choice), cost.cycles + cost.host_cycles});
      // The model counts only the peers that the epilogue reads.
      if (!traces[kOutput] || arrivals[kOutput].in_place ||
          problem.extra_bytes > 0)
        return;
      const int64_t share = Product(problem.ShapeOf(kOutput)) / target_.tiles();
      const int64_t width =
          arrivals[kOutput].run > 1 || target_.has_transposer()
              ? BytesOf(problem.types.output)
              : MachineModel(target_).BytesPerCycle(CopyPath::kExchange);
      candidates.back().cycles +=
          MachineModel(target_).ExchangeCycles(share * width);
    };
    auto arrivals_at = [&](const Restated& restated) {
      Arrivals arrivals;
      for (const Port port : kPorts) {
        if (const std::optional<Trace>& trace = traces[port]) {
          arrivals[port].run =
              RunOf(restated.tensors[port], trace->layout.order);
          const Link& link = *products_[index].links[port];
          const Trace& root = *roots_[link.product][link.port];
          if (root.is_home)
            arrivals[port].block = Product(root.layout.LargestBlock());
        }
      }
      return arrivals;
    };
    for (const ConvPlan& plan : menu.plans) {
      const Restated& restated = FormOf(index, plan.form);
      offer(restated, Placed(index, plan), arrivals_at(restated),
            std::numeric_limits<int64_t>::max());
    }
    if (menu.takes_first) return candidates;
    // A plan that an equal layer has taken shares its code, which is worth a
    // few cycles.
    for (const Choice& known : known_[KindOf(index)]) {
      const Restated& restated = FormOf(index, known.plan.form);
      const size_t before = candidates.size();
      offer(restated, known, arrivals_at(restated),
            menu.budget + menu.budget / 4);
      if (candidates.size() > before)
        candidates.back().cycles -= candidates.back().cycles / kCodeShare;
    }
    for (const ConvPlan& plan : menu.plans) {
      const Restated& restated = FormOf(index, plan.form);
      for (const Port port : kPorts) {
        Arrivals arrivals = arrivals_at(restated);
        const std::optional<Trace>& trace = traces[port];
        if (!trace || !trace->is_home || arrivals[port].run == 1) continue;
        if (port == kInput &&
            std::ranges::count(problem.zeros, 0) < std::ssize(problem.zeros))
          continue;
        const Mapping& tensor = restated.tensors[port];
        const Trace home = Follow(*trace, tensor.views);
        if (!home.is_home) continue;
        arrivals[port].in_place = true;
        for (ConvPlan& unsplit : UnsplitPlans(target_, restated)) {
          if (auto match = MatchPlan(restated.problem, std::move(unsplit),
                                     tensor.port, home.layout)) {
            offer(restated, {std::move(match->first), match->second}, arrivals,
                  menu.budget);
          }
        }
      }
    }
    return candidates;
  }

  const Target& target_;
  absl::Span<const ProductOp> products_;
  absl::Span<const Menu> menus_;
  std::vector<std::deque<Restated>> forms_;
  // For each product, where the roots of the links to it lie.
  std::vector<Traces> roots_;
  absl::flat_hash_map<std::pair<Dims, ConvPlan>, int64_t> first_tiles_;
  absl::flat_hash_map<ConvProblem, std::vector<Choice>> known_;
  int64_t next_tile_ = 0;
};

}  // namespace

std::vector<Choice> ChoosePlans(const Target& target,
                                absl::Span<const ProductOp> products,
                                absl::Span<const Menu> menus) {
  return Chooser(target, products, menus).Run();
}

Layout WishedHome(const Target& target, const Restated& restated,
                  const Choice& choice, Port operand) {
  const Mapping& tensor = restated.tensors[operand];
  if (tensor.keeps_grids) {
    const PlanLayouts layouts(restated.problem, choice.plan, choice.first_tile);
    if (auto home =
            Unwind(layouts.Home(tensor.port), tensor.views, tensor.shape)) {
      home->order = tensor.order;
      return *std::move(home);
    }
  }
  Layout home = Refine(Unsplit(tensor.shape, tensor.order), target.tiles(),
                       kMinBlockElements);
  home.replicas = {choice.first_tile};
  return home;
}

}  // namespace tilewright
