// Reads and writes the files that users keep tensors in. Errors name the file.

#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "ir/tensor.h"
#include "support/status.h"

namespace tilewright {

struct NamedTensor {
  std::string name;
  Tensor tensor;
};

// Whether an array of an .npz is wanted, given the names of all of them.
using Wanted = absl::FunctionRef<bool(const std::string& name,
                                      const std::vector<std::string>& all)>;
inline bool WantsAll(const std::string&, const std::vector<std::string>&) {
  return true;
}

// ".npz" for both "a.npz" and "A.NPZ".
std::string ExtensionOf(const std::filesystem::path& path);

// Reads numpy's .npy or .npz, or ONNX's .pb, as the extension says. Only an
// .npz has names, or any number of tensors but one. Of two arrays with one name
// the later counts, as in numpy. An array that is not wanted may hold anything.
absl::StatusOr<std::vector<NamedTensor>> ReadTensors(
    const std::filesystem::path& path, Wanted wanted = WantsAll);

// The same for a file's bytes. The extension is one of those, in lower case.
absl::StatusOr<std::vector<NamedTensor>> ParseTensors(
    std::string_view extension, std::string_view bytes,
    Wanted wanted = WantsAll);

// A type that numpy lacks is widened, exactly, to f32, i8 or u8.
absl::Status WriteNpy(const std::filesystem::path& path, const Tensor& tensor);

}  // namespace tilewright
