// The file that holds a compiled model: its target, programs and weights.

#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "backend/package.h"
#include "support/sealed_file.h"

namespace tilewright {

// Version 2 has transfers in the background, which version 1's readers would
// silently run at the wrong time.
inline constexpr FileFormat kExecutableFormat{"TWEXECU\n", "executable", 4};

using Ports = std::vector<std::pair<std::string, TensorType>>;

struct ExecutableFile {
  // The model's.
  Ports inputs;
  Ports outputs;
  // Those of them that the package takes and gives. Other outputs are inputs.
  Ports operands;
  Ports results;
  Package package;
  // The package's target as the file has it, without the fields of later
  // formats.
  Target stated;

  // Whether it was compiled for this target, as far as the file can tell.
  bool IsFor(Target target) const;

  absl::StatusOr<std::string> Serialize() const;
  // Verifies all of it. Errors are worded to follow the file's name.
  static absl::StatusOr<ExecutableFile> Parse(std::string_view file,
                                              ThreadPool& pool);
};

}  // namespace tilewright
