// Finding, reading and checking targets.

#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "backend/target.pb.h"  // IWYU pragma: export
#include "ir/dtype.h"
#include "support/status.h"

namespace tilewright {

inline constexpr int64_t kMaxTiles = 1 << 16;
inline constexpr int64_t kMaxTileBytes = int64_t{1} << 32;

std::vector<std::string> PresetNames();
// A preset as a file to copy and edit, with the source of each figure.
absl::StatusOr<std::string> PresetText(std::string_view name);

// A preset, or else a text proto file.
absl::StatusOr<Target> LoadTarget(std::string_view name_or_path);
absl::StatusOr<Target> ParseTarget(std::string_view text);
// What ParseTarget reads.
std::string TargetText(const Target& target);
absl::Status CheckTarget(const Target& target);

// A copy with one field changed. `value` is written as in a target file.
absl::StatusOr<Target> WithField(Target target, std::string_view field,
                                 std::string_view value);

// Null where the matrix unit has no such mode.
const MatrixMode* FindMatrixMode(const Target& target, DType input,
                                 DType partials);

}  // namespace tilewright
