// Compiles a model to an executable, which InferenceSession::Load opens.

#pragma once

#include <filesystem>

#include "backend/profile.pb.h"
#include "importer/model.h"   // IWYU pragma: export
#include "runtime/options.h"  // IWYU pragma: export
#include "support/status.h"

namespace tilewright {

// Gives the estimate. The model and the options must fix every shape, and
// optional inputs keep their defaults. A model that doesn't fit gives the error
// of runtime/misfit.h. A failure leaves what was at `path` whole.
absl::StatusOr<Profile> CompileToFile(const Model& model,
                                      const Options& options,
                                      const std::filesystem::path& path);

// Whether there is a file at `path` that begins as an executable does.
bool IsExecutable(const std::filesystem::path& path);

}  // namespace tilewright
