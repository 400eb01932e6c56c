#include "runtime/fit.h"

#include <algorithm>

#include "support/text.h"

namespace tilewright {
namespace {

using Result = absl::StatusOr<std::unique_ptr<Compiled>>;

void AddAssumptions(const Graph& graph, std::vector<std::string>& assumptions) {
  for (const Op& op : graph.ops()) {
    auto assume = [&](std::string_view what) {
      assumptions.push_back(absl::StrCat("the estimate counts ", what, " of ",
                                         op.origin.ToString(),
                                         ". A run counts what happens"));
    };
    if (op.Is<op::If>()) assume("both branches");
    if (const auto* loop = op.As<op::Loop>()) {
      const bool may_stop =
          !loop->body->producer(loop->body->outputs()[0].value)
               .Is<op::Constant>();
      if (!loop->trips)
        assume("one trip");
      else if (may_stop)
        assume(absl::StrCat("all ", *loop->trips, " trips"));
    }
    for (const GraphRef& body : BodiesOf(op.attrs))
      AddAssumptions(*body, assumptions);
  }
}

// The first reserve is a guess. Where the program then doesn't fit, and leaner
// plans could make up the excess, tries those.
Result LowerToFit(const Graph& graph, const Target& target,
                  LowerOptions options, ThreadPool& pool) {
  auto lower = [&]() -> Result {
    ABSL_ASSIGN_OR_RETURN(Lowered lowered, Lower(graph, target, options, pool));
    return std::make_unique<Compiled>(std::move(lowered), target, pool);
  };
  ABSL_ASSIGN_OR_RETURN(std::unique_ptr<Compiled> first, lower());
  if (first->profiler.fits() || options.planning.temporary_bytes) return first;
  const Profile before = first->profiler.ProfileOf();
  Profile::Memory memory = before.memory();
  int64_t reserve = first->lowered.reserve;
  constexpr int kMaxRetries = 3;
  for (int retry = 0; retry < kMaxRetries; ++retry) {
    const int64_t excess = memory.peak_tile_bytes() - memory.tile_bytes();
    if (excess > memory.temporary_bytes() + memory.gap_bytes()) break;
    options.reserve = reserve +=
        excess * 5 / 4 + (target.tile_bytes() / 64 << retry);
    ABSL_ASSIGN_OR_RETURN(std::unique_ptr<Compiled> leaner, lower());
    const Profile after = leaner->profiler.ProfileOf();
    memory = after.memory();
    if (!after.fits()) continue;
    leaner->decisions.push_back(absl::StrCat(
        "Planned each layer for ",
        FormatBytes(reserve - first->lowered.reserve),
        " less of temporaries on a tile, at a cost of ",
        after.cycles().total() - before.cycles().total(), " cycles"));
    return leaner;
  }
  return first;
}

}  // namespace

Result LowerGraph(const Graph& graph, const Options& options, LowerOptions how,
                  ThreadPool& pool) {
  const Phase phase(options.on_phase, "Planning layers and placing tensors");
  PlanCache own_cache;
  if (how.plan_cache == nullptr) how.plan_cache = &own_cache;
  how.conv = options.conv;
  how.planning = options.planning;
  ABSL_ASSIGN_OR_RETURN(
      std::unique_ptr<Compiled> compiled,
      LowerToFit(graph, options.target, std::move(how), pool));
  AddAssumptions(graph, compiled->assumptions);
  return compiled;
}

}  // namespace tilewright
