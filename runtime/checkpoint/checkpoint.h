// A checkpoint, which holds all that training needs to resume, and its file
// format. Tensors are stored by their logical names and shapes, so a checkpoint
// loads on any target.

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
  uint64_t samples = 0;        // Samples that the updates have seen.
  double loss_scale = 0;       // Zero where the loss was not scaled.
  uint64_t clean_updates = 0;  // Updates since the loss scale last changed.
  uint64_t skipped_updates = 0;
  TW_FIELDS(Checkpoint, tensors, optimizer, updates, seed, random_counter,
            samples, loss_scale, clean_updates, skipped_updates)

  // Saves atomically: a failure or a crash leaves the old file at `path` whole.
  absl::Status Save(const std::filesystem::path& path) const;
  // An error says whether the file is truncated, damaged, of a later version or
  // not a checkpoint.
  static absl::StatusOr<Checkpoint> Load(const std::filesystem::path& path);
  // Like Load, from a file's bytes. Errors are worded to follow its name.
  static absl::StatusOr<Checkpoint> Parse(std::string_view file);
};

}  // namespace tilewright
