#include "ir/pass_manager.h"

#include <algorithm>

#include "absl/strings/str_format.h"
#include "absl/time/clock.h"
#include "ir/printer.h"
#include "ir/rewriter.h"
#include "ir/verifier.h"
#include "support/files.h"
#include "support/interrupt.h"

namespace tilewright {
namespace {

absl::StatusOr<Graph> RunAndVerify(const Pass& pass, const Graph& graph) {
  absl::StatusOr<Graph> next = pass.run(graph);
  ABSL_RETURN_IF_ERROR(CheckInterrupt());
  if (absl::IsInternal(next.status())) {
    return InContext(next.status(), absl::StrCat("the pass ", pass.name));
  }
  ABSL_RETURN_IF_ERROR(next.status());
  if (const absl::Status status = Verify(*next); !status.ok()) {
    return absl::InternalError(absl::StrCat(
        "the pass ", pass.name, " broke the graph: ", status.message()));
  }
  return next;
}

}  // namespace

absl::StatusOr<Graph> RunPass(const Pass& pass, const Graph& graph) {
  if (pass.enters_bodies || std::ranges::none_of(graph.ops(), HasBodies)) {
    return RunAndVerify(pass, graph);
  }
  auto run_on_bodies = [&](const Op& op, Rewriter& rewriter) {
    OpAttrs attrs = op.attrs;
    for (GraphRef* body : BodiesOf(attrs)) {
      absl::StatusOr<Graph> result = RunPass(pass, **body);
      if (result.ok()) {
        *body = std::make_shared<Graph>(*std::move(result));
      } else {
        rewriter.builder().Fail(result.status());
      }
    }
    return rewriter.builder().AddMulti(attrs, rewriter.OperandsOf(op));
  };
  ABSL_ASSIGN_OR_RETURN(const Graph outer, Rewriter::Run(graph, run_on_bodies));
  return RunAndVerify(pass, outer);
}

absl::StatusOr<Graph> RunPasses(Graph graph, absl::Span<const Pass> passes,
                                const std::string& dump_folder) {
  int dumps = 0;
  auto dump = [&](std::string_view name, std::string_view heading) {
    if (dump_folder.empty()) return absl::OkStatus();
    return WriteFile(
        absl::StrFormat("%s/%02d-%s.ir", dump_folder, dumps++, name),
        absl::StrCat("# ", heading, "\n", ToText(graph, kMaxDumpedElements)));
  };
  ABSL_RETURN_IF_ERROR(Verify(graph));
  ABSL_RETURN_IF_ERROR(dump("input", "Before any pass."));
  for (const Pass& pass : passes) {
    const absl::Time start = absl::Now();
    ABSL_ASSIGN_OR_RETURN(graph, RunPass(pass, graph));
    ABSL_RETURN_IF_ERROR(
        dump(pass.name, absl::StrCat("After ", pass.name, ", which took ",
                                     absl::Now() - start, ".")));
  }
  return graph;
}

}  // namespace tilewright
