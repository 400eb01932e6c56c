// Loads and validates targets. A target describes the simulated hardware: its
// tiles, their memory, and the speeds of compute and data movement.

#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "backend/target.pb.h"  // IWYU pragma: export
#include "ir/dtype.h"
#include "support/status.h"

namespace tilewright {

inline constexpr int64_t kMaxTiles = 1 << 22;
inline constexpr int64_t kMaxTileBytes = int64_t{1} << 32;
inline constexpr int64_t kMaxChips = 1024;

std::vector<std::string> PresetNames();
// Returns a preset's text, to copy and edit, with the source of each figure.
absl::StatusOr<std::string> PresetText(std::string_view name);

// Loads the preset of this name, or else the text proto file at this path.
absl::StatusOr<Target> LoadTarget(std::string_view name_or_path);

// The files that LoadTarget reads: the target's own, and those of its bases.
std::vector<std::filesystem::path> TargetFiles(std::string_view name_or_path);
// A `base` that is a relative path is taken from the working folder.
absl::StatusOr<Target> ParseTarget(std::string_view text);
// Prints a target in the form that ParseTarget reads.
std::string TargetText(const Target& target);
absl::Status CheckTarget(const Target& target);

// A copy with one field changed. `value` is written as in a target file, but
// a word needs no quotes. A dotted name such as "network.hop_cycles" reaches
// into a part, or into every entry of a list.
absl::StatusOr<Target> WithField(Target target, std::string_view field,
                                 std::string_view value);

// Returns null if the matrix unit has no mode for these types.
const MatrixMode* FindMatrixMode(const Target& target, DType input,
                                 DType partials);
// The same by the input's name, which may also be a block format's: "bfp8".
const MatrixMode* FindMatrixModeFor(const Target& target,
                                    std::string_view input, DType partials);

}  // namespace tilewright
