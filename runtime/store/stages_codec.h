// Compiled stages to their stored form, and back.

#pragma once

#include <string_view>
#include <vector>

#include "runtime/stages/compile_stages.h"
#include "runtime/store/stored.pb.h"

namespace tilewright {

// What a reader knows of the graph, beside the file.
struct GraphOutline {
  std::vector<TensorType> inputs;
  std::vector<TensorType> outputs;
  int64_t state = 0;
  std::vector<Tensor> constants;  // The file refers to these, and holds others.
};

GraphOutline OutlineOf(const Graph& graph, int64_t state);

// Gives the payload, as views of the stages' constants.
absl::StatusOr<std::vector<std::string_view>> EncodeStages(
    const CompiledStages& compiled, absl::Span<const Tensor> constants,
    stored::Stages& index);

// Verifies each program, and that together they take and give what the graph
// does. The target must outlive the result.
absl::StatusOr<CompiledStages> DecodeStages(const stored::Stages& index,
                                            std::string_view payload,
                                            const GraphOutline& graph,
                                            const Target& target,
                                            ThreadPool& pool);

}  // namespace tilewright
