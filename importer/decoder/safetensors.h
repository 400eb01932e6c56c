// Finds the tensors in safetensors files, and reads none of their values.
//
// A file is the length of its header in 8 bytes, the header in JSON, and then
// the tensors' bytes with no gap between them.

#pragma once

#include <filesystem>
#include <istream>
#include <map>
#include <string>

#include "absl/status/statusor.h"
#include "ir/tensor.h"
#include "support/files.h"

namespace tilewright::importer {

struct StoredTensor {
  TensorType type;
  int64_t offset = 0;  // From the start of its file.
  std::filesystem::path file;
};
using StoredTensors = std::map<std::string, StoredTensor>;

// `size` is the whole file's. The results have no `file`.
absl::StatusOr<StoredTensors> ReadSafetensors(std::istream& file, int64_t size);

struct FolderTensors {
  StoredTensors tensors;
  Paths files;
  // Why there are no tensors: the files, or some of them, were not downloaded.
  absl::Status absent;
};

// From model.safetensors, or else from its shards.
absl::StatusOr<FolderTensors> FindSafetensors(
    const std::filesystem::path& folder);

}  // namespace tilewright::importer
