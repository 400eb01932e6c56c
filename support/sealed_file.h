// The container of Tilewright's binary formats: a header of 32 bytes, an index
// and a payload, under one checksum.

#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>

#include "absl/types/span.h"
#include "support/status.h"

namespace tilewright {

struct FileFormat {
  std::string_view magic;  // Eight bytes.
  std::string_view noun;
  uint32_t version = 1;  // The newest.
};

std::string Seal(const FileFormat& format, std::string_view index,
                 absl::Span<const std::string_view> payload);

// Views of a file.
struct Unsealed {
  std::string_view index;
  std::string_view payload;
};

// Says whether a bad file is cut short, damaged, of a later version or of
// another kind, in words that follow its name.
absl::StatusOr<Unsealed> Unseal(const FileFormat& format,
                                std::string_view file);

// Puts the file's name before such words.
absl::Status AboutFile(const std::filesystem::path& path,
                       const absl::Status& status);

}  // namespace tilewright
