// Reads and writes the files that users keep tensors in. Errors name the file.

#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "ir/tensor.h"
#include "support/status.h"

namespace tilewright {

struct NamedTensor {
  std::string name;
  Tensor tensor;
};

// Reads numpy's .npy or .npz, or ONNX's .pb, as the extension says. Only an
// .npz has names, or any number of tensors but one.
absl::StatusOr<std::vector<NamedTensor>> ReadTensors(
    const std::filesystem::path& path);

// The same for a file's bytes. The extension is one of those, in lower case.
absl::StatusOr<std::vector<NamedTensor>> ParseTensors(
    std::string_view extension, std::string_view bytes);

// A type that numpy lacks is widened, exactly, to f32, i8 or u8.
absl::Status WriteNpy(const std::filesystem::path& path, const Tensor& tensor);

}  // namespace tilewright
