// Reading and writing whole files, with errors that name the path.

#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>

#include "support/status.h"

namespace tilewright {

// How the name begins of a file that is being written.
inline constexpr std::string_view kTemporaryPrefix = ".tmp-tilewright-";

// Refuses a file of more than `max_bytes` without reading it.
absl::StatusOr<std::string> ReadFile(const std::filesystem::path& path,
                                     int64_t max_bytes = INT64_MAX);

// Writes a temporary file, syncs it and renames it, so that a failure leaves
// what was at `path` whole. Creates missing folders.
absl::Status WriteFile(const std::filesystem::path& path,
                       std::string_view contents);

}  // namespace tilewright
