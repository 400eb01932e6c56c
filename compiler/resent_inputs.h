// Notices weights that a model takes as inputs, which cross the host's link in
// every run and so make it look far slower than it is.

#pragma once

#include <optional>
#include <string>

#include "absl/functional/function_ref.h"
#include "ir/graph.h"

namespace tilewright {

// `graph` is as imported. Only the inputs that the user feeds count.
std::optional<std::string> WarnOfResentInputs(
    const Graph& graph, absl::FunctionRef<bool(const std::string&)> is_fed);

}  // namespace tilewright
