// The vertices that a user's program has added. Each works row by row: it makes
// one row of its output from the same row of each input, where a row runs along
// the last axis. importer/custom_vertex.h puts one into a graph.

#pragma once

#include <cstdint>
#include <functional>
#include <string_view>
#include <vector>

#include "absl/types/span.h"
#include "ir/scalar.h"
#include "ir/shape.h"
#include "support/status.h"

namespace tilewright {

class Target;
class Value;
struct VertexSite;

// What a kernel works on. Low-precision floats are widened for it, and its
// output is rounded afterwards.
struct VertexRow {
  absl::Span<const absl::Span<const float>> inputs;
  absl::Span<float> output;  // It starts as zeros.
  absl::Span<const double> parameters;
};

// What one tile has to do. Each block has the shape [rows, width].
struct VertexWork {
  absl::Span<const TensorType> inputs;
  TensorType output;
  absl::Span<const double> parameters;

  int64_t rows() const { return output.shape[0]; }
};

// The functions may be called from several threads at once.
struct CustomVertex {
  std::function<void(const VertexRow&)> kernel;
  // The cycles of one tile, without the target's vertex_launch_cycles.
  std::function<int64_t(const Target&, const VertexWork&)> cycles;
  // The gradient of each input, as formulas or other vertices. Without it,
  // training through the vertex is an error.
  std::function<std::vector<Value>(const VertexSite&)> gradient;
};

// Adds a vertex for the rest of this process. A name can be taken only once.
absl::Status RegisterVertex(std::string_view name, CustomVertex vertex);

// The result lasts as long as the process.
absl::StatusOr<const CustomVertex*> FindVertex(std::string_view name);

std::vector<double> NumbersOf(absl::Span<const Scalar> parameters);

}  // namespace tilewright
