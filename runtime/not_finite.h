// Finds NaN and infinity in tensors, and the node that made a NaN.

#pragma once

#include <optional>
#include <string>
#include <vector>

#include "absl/types/span.h"
#include "ir/graph.h"
#include "support/status.h"

namespace tilewright {

bool HasNan(const Tensor& tensor);
// Whether no element is NaN or infinite.
bool IsFinite(const Tensor& tensor);

// Where the NaN in one of a graph's outputs began: one of the two is set.
struct NanSource {
  std::optional<Origin> node;
  std::optional<std::string> input;
};

// Evaluates the graph on the host, and gives the source for output `output`, or
// nothing if it has no NaN there. A NaN that is masked away is passed over.
absl::StatusOr<std::optional<NanSource>> TraceNan(
    const Graph& graph, absl::Span<const Tensor> inputs, size_t output);

}  // namespace tilewright
