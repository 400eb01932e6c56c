#include "runtime/nan_warning.h"

#include <algorithm>
#include <vector>

#include "runtime/backend.h"
#include "runtime/nan_source.h"
#include "runtime/not_finite.h"
#include "support/text.h"

namespace tilewright {
namespace {

absl::StatusOr<std::optional<NanSource>> Trace(const Graph& graph,
                                               absl::Span<const Tensor> inputs,
                                               size_t output, Options options) {
  std::optional<NanSource> found;
  if (options.backend != BackendKind::kHost) {
    // The search leaves no files, and shows no progress.
    options.dump_ir.clear();
    options.cache.folder.clear();
    options.on_phase = {};
    options.stages.clear();
    options.what_if = false;
    options.shards.reset();
    Backend backend(options);
    const absl::StatusOr<std::optional<NanSource>> traced =
        TraceNanOnDevice(graph, inputs, output, backend);
    if (absl::IsCancelled(traced.status())) return traced;
    found = traced.value_or(std::nullopt);
  }
  auto is_whole_body = [&](const Op& op) {
    return op.origin == found->node && HasBodies(op);
  };
  if (found && std::ranges::none_of(graph.ops(), is_whole_body)) return found;
  ABSL_ASSIGN_OR_RETURN(const std::optional<NanSource> inner,
                        TraceNanOnHost(graph, inputs, output));
  return inner ? inner : found;
}

// Follows the tensor `name` back through the segments.
absl::StatusOr<std::optional<Origin>> FindNode(const Model& model,
                                               const Options& options,
                                               uint64_t run, std::string name,
                                               Bindings& bindings) {
  for (int i = model.segment_count(); i-- > 0;) {
    BindRandomKey(options.seed, run, i, bindings);
    ABSL_ASSIGN_OR_RETURN(const ImportedSegment segment,
                          model.Import(i, bindings));
    const Graph& graph = segment.graph;
    const size_t output =
        std::ranges::find(graph.outputs(), name, &Output::name) -
        graph.outputs().begin();
    if (output == graph.outputs().size()) continue;
    std::vector<Tensor> inputs;
    for (const ValueId id : graph.inputs())
      inputs.push_back(bindings.at(graph.input_name(id)).value.value());
    ABSL_ASSIGN_OR_RETURN(const std::optional<NanSource> source,
                          Trace(graph, inputs, output, options));
    if (!source || !source->input) return source ? source->node : std::nullopt;
    name = *source->input;
  }
  return std::nullopt;
}

std::string CauseOfNan(const Model& model, const Options& options, uint64_t run,
                       const std::string& name, Bindings& bindings) {
  if (!model.has_graph()) return "Run the ONNX model to find the node";
  const absl::StatusOr<std::optional<Origin>> node =
      FindNode(model, options, run, name, bindings);
  if (!node.ok())
    return absl::StrCat("The search for the node failed: ",
                        node.status().message());
  if (const std::optional<Origin>& origin = *node)
    return absl::StrCat("The first to make one was ", origin->ToString());
  return "A run that tests each node's result has none, so it comes of how "
         "fused nodes round";
}

}  // namespace

std::optional<std::string> WarnOfNan(const Model& model, const Options& options,
                                     uint64_t run, const TensorMap& feeds,
                                     const TensorMap& outputs,
                                     Bindings bindings) {
  auto has_nan = [](const auto& named) { return HasNan(named.second); };
  const auto output = std::ranges::find_if(outputs, has_nan);
  if (output == outputs.end() || std::ranges::any_of(feeds, has_nan))
    return std::nullopt;
  return absl::StrCat("the output ", Quoted(output->first),
                      " holds NaN, though no input does. ",
                      CauseOfNan(model, options, run, output->first, bindings));
}

}  // namespace tilewright
