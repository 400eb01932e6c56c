// Reads weights that a model keeps in files beside it.

#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>

#include "ir/parameter.h"
#include "support/status.h"

namespace tilewright {

struct ExternalData {
  std::string location;  // Relative to the model's folder.
  int64_t offset = 0;
  std::optional<int64_t> length;
};

// Reads nothing yet. A file that is absent or too short gives a missing
// parameter. A location that leaves the folder of the file `model` is an error.
absl::StatusOr<Parameter> OpenExternalData(const std::filesystem::path& model,
                                           const ExternalData& data,
                                           const std::string& tensor,
                                           const TensorType& type);

}  // namespace tilewright
