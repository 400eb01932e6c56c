// All that training needs to go on from where it was, and its file. Tensors go
// by their logical names and shapes, so a checkpoint loads on any target.

#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <string>
#include <string_view>

#include "ir/tensor.h"
#include "optimizer/spec.h"
#include "support/fields.h"
#include "support/sealed_file.h"
#include "support/status.h"

namespace tilewright {

inline constexpr FileFormat kCheckpointFormat{"TWCHKPT\n", "checkpoint", 2};

struct Checkpoint {
  // Weights, batch-norm statistics and the optimizer's state.
  std::map<std::string, Tensor> tensors;
  OptimizerSpec optimizer;
  uint64_t updates = 0;
  uint64_t seed = 0;
  uint64_t random_counter = 0;
  uint64_t samples = 0;        // That the updates have seen.
  double loss_scale = 0;       // Zero where the loss was not scaled.
  uint64_t clean_updates = 0;  // Since that last changed.
  uint64_t skipped_updates = 0;
  TW_FIELDS(Checkpoint, tensors, optimizer, updates, seed, random_counter,
            samples, loss_scale, clean_updates, skipped_updates)

  // A failure, or the end of the process, leaves what was at `path` whole.
  absl::Status Save(const std::filesystem::path& path) const;
  // Says whether a bad file is cut short, damaged, of a later version or no
  // checkpoint at all.
  static absl::StatusOr<Checkpoint> Load(const std::filesystem::path& path);
  // The same for a file's bytes, in words that follow its name.
  static absl::StatusOr<Checkpoint> Parse(std::string_view file);
};

}  // namespace tilewright
