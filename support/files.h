// Reading and writing whole files, with errors that name the path.

#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "support/status.h"

namespace tilewright {

// How the name begins of a file that is being written.
inline constexpr std::string_view kTemporaryPrefix = ".tmp-tilewright-";

// False too for a path that can't be looked at.
bool Exists(const std::filesystem::path& path);

// Refuses a file of more than `max_bytes` without reading it.
absl::StatusOr<std::string> ReadFile(const std::filesystem::path& path,
                                     int64_t max_bytes = INT64_MAX);

// Writes a temporary file, syncs it and renames it, so that a failure leaves
// what was at `path` whole. Creates missing folders, and keeps an old file's
// permissions. Whatever is at `path` goes, so it is for names of our own.
absl::Status ReplaceFile(const std::filesystem::path& path,
                         std::string_view contents);

// The same for a path that the user chose: links are followed, and a pipe, a
// device or an open descriptor is written to and stays.
absl::Status WriteFile(const std::filesystem::path& path,
                       std::string_view contents);

using Paths = std::vector<std::filesystem::path>;

// Says before any long work whether a result can't be written, or would replace
// a source or another result. Empty paths don't count.
absl::Status CheckResults(const Paths& sources, const Paths& results);

// Each file's path, size and time, so a text that changes when a file does.
std::string StampOf(const Paths& files);

}  // namespace tilewright
