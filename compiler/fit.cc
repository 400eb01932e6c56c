#include "compiler/fit.h"

#include <utility>

#include "backend/machine/machine_model.h"
#include "backend/program/program_text.h"
#include "compiler/fit_search.h"
#include "ir/footprint.h"
#include "ir/module.h"
#include "ir/pass_manager.h"
#include "ir/printer.h"
#include "support/files.h"
#include "transforms/language/roll_layers.h"
#include "transforms/memory/schedule.h"

namespace tilewright {
namespace {

void AddAssumptions(const Graph& graph, std::vector<std::string>& assumptions) {
  for (const Op& op : graph.ops()) {
    // A language model's report says how often these run.
    if (WalksCache(op.origin.role) || op.origin.role == OpRole::kExpert)
      continue;
    auto assume = [&](std::string_view what) {
      assumptions.push_back(absl::StrCat(
          "the estimate counts ", what, " of ", op.origin.ToString(),
          ". A run on one chip counts what happens"));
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

// A loop over layers reads all of their weights from remote memory, and its ops
// no longer have the names that options for single layers go by.
bool RollsLayers(const Graph& graph, const Options& options) {
  const Target& target = options.target;
  return MayStream(options) && options.layer_conv.empty() && HasCaches(graph) &&
         (MachineModel(target).StreamsWeights() ||
          LastingBytes(graph) > 4 * target.tiles() * target.tile_bytes());
}

}  // namespace

absl::StatusOr<std::unique_ptr<ChipProgram>> LowerGraph(const Graph& graph,
                                                        const Options& options,
                                                        LowerOptions how,
                                                        ThreadPool& pool,
                                                        bool is_stage) {
  const Phase phase(options.on_phase, "Planning layers and placing tensors");
  how.conv = options.conv;
  how.layer_conv = options.layer_conv;
  how.planning = options.planning;
  const bool dumps = how.logs = !options.dump_ir.empty();
  auto schedule = [&](const Graph& own) -> absl::StatusOr<Graph> {
    if (!RollsLayers(own, options)) return ScheduleOps(own, own.state_count());
    ABSL_ASSIGN_OR_RETURN(const Graph rolled, RollLayers(own));
    return ScheduleOps(rolled, 0);
  };
  ABSL_ASSIGN_OR_RETURN(
      const Graph scheduled,
      RunPass({"schedule", schedule, /*enters_bodies=*/true}, graph));
  ABSL_ASSIGN_OR_RETURN(
      Attempt attempt,
      SearchForFit({scheduled, options.target, MayStream(options),
                    options.takes_first_fit, std::move(how), pool},
                   options.io_tiles,
                   /*is_thorough=*/!is_stage));
  std::unique_ptr<ChipProgram> compiled = std::move(attempt.chip);
  AddAssumptions(graph, compiled->assumptions);
  if (dumps)
    compiled->dumps["schedule.ir"] = ToText(scheduled, kMaxDumpedElements);
  return compiled;
}

absl::Status DumpChip(const ChipProgram& chip, int64_t index,
                      const std::string& folder) {
  if (folder.empty()) return absl::OkStatus();
  const std::string stem = absl::StrCat(folder, "/chip", index, "-");
  for (const auto& [name, text] : chip.dumps)
    ABSL_RETURN_IF_ERROR(WriteFile(stem + name, text));
  return WriteFile(stem + "program.txt",
                   ToText(chip.program, kMaxDumpedElements));
}

}  // namespace tilewright
