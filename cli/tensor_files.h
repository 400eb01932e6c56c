// The files behind --input, --data and --output.

#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>

#include "absl/types/span.h"
#include "runtime/feeds.h"
#include "support/files.h"

namespace tilewright {

// Each is NAME=FILE, or just FILE: an .npz whose arrays have the inputs' names,
// or the one tensor of a model with one input. Adds each to `files`.
absl::StatusOr<TensorMap> ReadInputs(const Model& model,
                                     absl::Span<const std::string> arguments,
                                     Paths& files);

// Reads the named tensors from a folder of NAME.npy files, or from an .npz.
// Each is converted to its type, if it has one and the values fit.
absl::StatusOr<TensorMap> ReadData(
    const std::string& path,
    const std::map<std::string, std::optional<DType>>& wanted);

Paths NpyFilesIn(const std::string& folder);

// Where WriteOutputs puts tensors of these names.
Paths OutputPaths(const std::string& folder,
                  const std::set<std::string>& names);

// Writes NAME.npy for each, with what a file name can't safely hold as %XX.
// It replaces none of `taken`.
absl::Status WriteOutputs(const std::string& folder, const TensorMap& outputs,
                          const Paths& taken);

}  // namespace tilewright
