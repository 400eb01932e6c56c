// The file that holds a compiled model: its target, programs and weights.

#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "runtime/stages/compile_stages.h"
#include "support/sealed_file.h"

namespace tilewright {

inline constexpr FileFormat kExecutableFormat{"TWEXECU\n", "executable", 1};

using Ports = std::vector<std::pair<std::string, TensorType>>;

struct ExecutableFile {
  // On the heap, since the stages refer to it.
  std::shared_ptr<const Target> target;
  // The model's.
  Ports inputs;
  Ports outputs;
  // Those of them that the stages take and give. Other outputs are inputs.
  Ports operands;
  Ports results;
  CompiledStages stages;

  absl::StatusOr<std::string> Serialize() const;
  // Verifies all of it. Errors are worded to follow the file's name.
  static absl::StatusOr<ExecutableFile> Parse(std::string_view file,
                                              ThreadPool& pool);
};

}  // namespace tilewright
