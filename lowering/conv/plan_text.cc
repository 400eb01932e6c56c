#include "lowering/conv/plan_text.h"

#include <algorithm>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "backend/target.h"
#include "lowering/conv/planner.h"
#include "support/arithmetic.h"
#include "support/text.h"

namespace tilewright {
namespace {

std::vector<std::string> NamesOfDims(const ConvProblem& p) {
  std::vector<std::string> names(p.dims());
  names[p.batch()] = "batch";
  names[p.group()] = "group";
  names[p.out()] = "out";
  names[p.in()] = "in";
  for (int axis = 0; axis < p.axes(); ++axis) {
    names[p.field(axis)] = absl::StrCat("field", axis);
    names[p.kernel(axis)] = absl::StrCat("kernel", axis);
  }
  return names;
}

// All but the splits.
std::string KindOf(const ConvPlan& plan) {
  constexpr std::array kMethods = {"matrix", "depthwise", "dot", "outer"};
  std::string text = kMethods[static_cast<size_t>(plan.method)];
  if (!plan.form.expanded.empty())
    absl::StrAppend(&text, " expand=", absl::StrJoin(plan.form.expanded, ","));
  if (plan.form.flatten) text += " flatten";
  if (plan.form.swap) text += " swap";
  if (plan.merged_groups > 1)
    absl::StrAppend(&text, " merge=", plan.merged_groups);
  return text;
}

absl::Status ParseSplit(std::string_view text, int64_t size, int64_t dim,
                        ConvPlan& plan) {
  using Pair = std::pair<std::string_view, std::string_view>;
  const auto [counts, grain] =
      Pair(absl::StrSplit(text, absl::MaxSplits('/', 1)));
  const auto [tiles, steps] =
      Pair(absl::StrSplit(counts, absl::MaxSplits('x', 1)));
  auto read = [](std::string_view digits, int64_t& number) {
    return absl::SimpleAtoi(digits, &number) && number >= 1 &&
           number <= kMaxElements;
  };
  plan.grains[dim] = 1;
  if (!read(tiles, plan.parallel[dim]) ||
      (counts != tiles && !read(steps, plan.serial[dim])) ||
      (text != counts && !read(grain, plan.grains[dim]))) {
    return Invalid("a split is TILES[xSTEPS][/GRAIN], in positive numbers");
  }
  const int64_t grains = CeilDiv(size, plan.grains[dim]);
  if (plan.serial[dim] <= grains / plan.parallel[dim]) return absl::OkStatus();
  return Invalid("a size of ", size, " has only ", grains, " grains to split");
}

}  // namespace

std::string PlanToString(const ConvProblem& problem, const ConvPlan& plan) {
  const std::vector<std::string> names =
      NamesOfDims(Restate(problem, plan.form).problem);
  std::string text = KindOf(plan);
  for (const int64_t dim : plan.tile_order) {
    if (plan.parallel[dim] == 1 && plan.serial[dim] == 1) continue;
    absl::StrAppend(&text, " ", names[dim], "=", plan.parallel[dim]);
    if (plan.serial[dim] > 1) absl::StrAppend(&text, "x", plan.serial[dim]);
    if (plan.grains[dim] > 1) absl::StrAppend(&text, "/", plan.grains[dim]);
  }
  return text;
}

absl::StatusOr<ConvPlan> ParsePlan(const Target& target,
                                   const ConvProblem& problem,
                                   std::string_view text, int64_t budget) {
  std::vector<std::string_view> kind;
  std::vector<std::pair<std::string_view, std::string_view>> splits;
  for (const std::string_view word :
       absl::StrSplit(text, absl::ByAnyChar(" \t\r\n"), absl::SkipEmpty())) {
    if (word.find('=') == std::string_view::npos ||
        word.starts_with("expand=") || word.starts_with("merge=")) {
      kind.push_back(word);
    } else {
      splits.emplace_back(absl::StrSplit(word, absl::MaxSplits('=', 1)));
    }
  }
  const bool is_open = splits.empty() && std::erase(kind, "auto") > 0;
  std::vector<ConvPlan> plans;
  for (const ConvForm& form : FormsOf(problem)) {
    for (ConvPlan& plan : UnsplitPlans(target, Restate(problem, form)))
      plans.push_back(std::move(plan));
  }
  const auto found = std::ranges::find(plans, absl::StrJoin(kind, " "), KindOf);
  if (found == plans.end()) {
    std::vector<std::string> kinds(plans.size());
    std::ranges::transform(plans, kinds.begin(), KindOf);
    return Invalid("a plan for this layer starts with one of ",
                   QuotedList(kinds), ", not ",
                   Quoted(absl::StrJoin(kind, " ")));
  }
  if (is_open) return PlanConv(target, problem, budget, *found)[0];
  ConvPlan plan = *found;
  const ConvProblem p = Restate(problem, plan.form).problem;
  const std::vector<std::string> names = NamesOfDims(p);
  plan.tile_order.clear();
  int64_t tiles = 1;
  int64_t steps = 1;
  for (const auto& [name, split] : splits) {
    const int64_t dim = absl::c_find(names, name) - names.begin();
    if (dim == p.dims()) {
      return Invalid("there is no dimension ", Quoted(name), ", only ",
                     QuotedList(names));
    }
    if (absl::c_linear_search(plan.tile_order, dim))
      return Invalid(name, " is split twice");
    plan.tile_order.push_back(dim);
    ABSL_RETURN_IF_ERROR(InContext(ParseSplit(split, p.sizes[dim], dim, plan),
                                   absl::StrCat(name, "=", split)));
    tiles *= plan.parallel[dim];
    steps *= plan.serial[dim];
    if (tiles > target.tiles())
      return Invalid("it needs more than the ", target.tiles(), " tiles");
    if (steps > kMaxSerialSteps)
      return Invalid("it has more than ", kMaxSerialSteps, " steps");
  }
  for (int dim = 0; dim < p.dims(); ++dim) {
    if (!absl::c_linear_search(plan.tile_order, dim))
      plan.tile_order.push_back(dim);
  }
  return plan;
}

}  // namespace tilewright
