// Converts a package to its stored form, and back.

#pragma once

#include <string_view>
#include <vector>

#include "backend/package.h"
#include "compiler/store/stored.pb.h"
#include "ir/graph.h"

namespace tilewright {

// What a reader knows of the graph, beside the file.
struct GraphOutline {
  std::vector<TensorType> inputs;
  std::vector<TensorType> outputs;
  int64_t state = 0;
  // The file refers to these, and holds any others.
  std::vector<Parameter> constants;
};

GraphOutline OutlineOf(const Graph& graph);

// Gives the payload: the constants of the package that are not in `constants`.
absl::StatusOr<std::vector<Tensor>> EncodePackage(
    const Package& package, absl::Span<const Parameter> constants,
    stored::Stages& index);
std::vector<std::string_view> BytesOf(const std::vector<Tensor>& payload);

// Verifies each program, and that together they take and give what the graph
// does.
absl::StatusOr<Package> DecodePackage(const stored::Stages& index,
                                      std::string_view payload,
                                      const GraphOutline& graph,
                                      const Target& target, ThreadPool& pool);

}  // namespace tilewright
