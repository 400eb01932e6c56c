#include "runtime/segment_walk.h"

namespace tilewright {

absl::Status WalkSegments(Model model, uint64_t seed, Bindings& bindings,
                          SegmentRunner run) {
  for (int i = 0; i < model.segment_count();) {
    BindRandomKey(seed, 0, i, bindings);
    ABSL_ASSIGN_OR_RETURN(ImportedSegment segment, model.Import(i, bindings));
    if (segment.cut_before) {
      model = model.Cut(i, *segment.cut_before);
      continue;
    }
    const Module module{std::move(segment.graph), model.segment_count() > 1};
    const Graph& graph = module.graph;
    std::vector<Tensor> inputs;
    for (const ValueId id : graph.inputs())
      inputs.push_back(bindings.at(graph.input_name(id)).value.value());
    ABSL_ASSIGN_OR_RETURN(const std::vector<Tensor> outputs,
                          run(module, std::move(inputs)));
    for (size_t k = 0; k < graph.outputs().size(); ++k)
      bindings[graph.outputs()[k].name] = {outputs[k].type(), outputs[k]};
    ++i;
  }
  return absl::OkStatus();
}

}  // namespace tilewright
