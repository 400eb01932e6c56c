// Runs a graph again to find where the NaN in one of its outputs began. A NaN
// that is masked away is passed over.

#pragma once

#include <optional>
#include <string>

#include "absl/types/span.h"
#include "ir/graph.h"
#include "runtime/backend.h"
#include "support/status.h"

namespace tilewright {

// One of the two is set.
struct NanSource {
  std::optional<Origin> node;
  std::optional<std::string> input;
};

// Both give nothing if output `output` has no NaN this time.
//
// The device tests each op's result, so it finds a NaN that only its own
// rounding makes. It names a loop or a branch as a whole.
absl::StatusOr<std::optional<NanSource>> TraceNanOnDevice(
    const Graph& graph, absl::Span<const Tensor> inputs, size_t output,
    Backend& backend);
// The host is far slower, but it looks inside, and any graph fits.
absl::StatusOr<std::optional<NanSource>> TraceNanOnHost(
    const Graph& graph, absl::Span<const Tensor> inputs, size_t output);

}  // namespace tilewright
