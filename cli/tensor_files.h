// The files behind --input and --output.

#pragma once

#include <string>

#include "absl/types/span.h"
#include "runtime/feeds.h"

namespace tilewright {

// Each is NAME=FILE, or just FILE: an .npz whose arrays have the inputs' names,
// or the one tensor of a model with one input.
absl::StatusOr<TensorMap> ReadInputs(const Model& model,
                                     absl::Span<const std::string> arguments);

// Writes NAME.npy for each, with what a file name can't safely hold as %XX.
absl::Status WriteOutputs(const std::string& folder, const TensorMap& outputs);

}  // namespace tilewright
