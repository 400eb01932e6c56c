// Reads weights that a model keeps in files beside it.

#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>

#include "ir/tensor.h"
#include "support/status.h"

namespace tilewright {

struct ExternalData {
  std::string location;  // Relative to the model's folder.
  int64_t offset = 0;
  std::optional<int64_t> length;
};

// Refuses a location that leaves the folder of the file `model`.
absl::StatusOr<Tensor> ReadExternalData(const std::filesystem::path& model,
                                        const ExternalData& data,
                                        const TensorType& type);

}  // namespace tilewright
