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
  std::vector<Tensor> constants;  // The file refers to these, and holds others.
};

GraphOutline OutlineOf(const Graph& graph, int64_t state);

// Gives the payload, as views of the package's constants.
absl::StatusOr<std::vector<std::string_view>> EncodePackage(
    const Package& package, absl::Span<const Tensor> constants,
    stored::Stages& index);

// Verifies each program, and that together they take and give what the graph
// does.
absl::StatusOr<Package> DecodePackage(const stored::Stages& index,
                                      std::string_view payload,
                                      const GraphOutline& graph,
                                      const Target& target, ThreadPool& pool);

}  // namespace tilewright
