#include "runtime/nan_warning.h"

#include <algorithm>
#include <vector>

#include "runtime/not_finite.h"
#include "runtime/pipeline.h"
#include "support/text.h"

namespace tilewright {
namespace {

// Follows the tensor `name` back through the segments. With `narrows`, it takes
// the graphs with the types of the device, in which nodes are fused.
absl::StatusOr<std::optional<Origin>> FindNode(const Model& model,
                                               const Options& options,
                                               uint64_t run, std::string name,
                                               Bindings& bindings,
                                               bool narrows) {
  for (int i = model.segment_count(); i-- > 0;) {
    BindRandomKey(options.seed, run, i, bindings);
    ABSL_ASSIGN_OR_RETURN(ImportedSegment segment, model.Import(i, bindings));
    Graph& graph = segment.graph;
    const size_t output =
        std::ranges::find(graph.outputs(), name, &Output::name) -
        graph.outputs().begin();
    if (output == graph.outputs().size()) continue;
    std::vector<Tensor> inputs;
    for (const ValueId id : graph.inputs())
      inputs.push_back(bindings.at(graph.input_name(id)).value.value());
    if (narrows &&
        std::ranges::none_of(graph.ops(), HasDataDependentShape, &Op::attrs)) {
      ABSL_ASSIGN_OR_RETURN(graph, RunPasses(graph, PassesFor(graph, options)));
    }
    ABSL_ASSIGN_OR_RETURN(const std::optional<NanSource> source,
                          TraceNan(graph, inputs, output));
    if (!source || !source->input) return source ? source->node : std::nullopt;
    name = *source->input;
  }
  return std::nullopt;
}

std::string Cause(const Model& model, const Options& options, uint64_t run,
                  const std::string& name, Bindings& bindings) {
  if (!model.has_graph()) return "Run the ONNX model to find the node";
  for (const bool narrows : {false, true}) {
    if (narrows && !options.narrows()) break;
    const absl::StatusOr<std::optional<Origin>> node =
        FindNode(model, options, run, name, bindings, narrows);
    if (!node.ok())
      return absl::StrCat("The search for the node failed: ",
                          node.status().message());
    if (const std::optional<Origin>& origin = *node) {
      return absl::StrCat(
          "The first to make one was ", origin->ToString(),
          narrows ? ", or a node that is fused into it. It makes none in fp32"
                  : "");
    }
  }
  return "The host's evaluation has none, so it comes of the device's rounding "
         "or of a sum that overflows there";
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
                      Cause(model, options, run, output->first, bindings));
}

}  // namespace tilewright
