// For a model that doesn't fit, finds changes with which it does, by compiling
// it with each.

#pragma once

#include <map>
#include <string>

#include "absl/functional/function_ref.h"
#include "backend/profile.pb.h"
#include "compiler/options.h"
#include "importer/model.h"

namespace tilewright {

struct Failure {
  const Model& model;
  const Options& options;
  std::map<std::string, Dims> shapes;  // That the inputs had.
  // Estimates the same work under other options.
  absl::FunctionRef<absl::StatusOr<Profile>(const Options&)> estimate;
};

// Neither changes what isn't a misfit.
Profile WithRemedies(Profile profile, const Failure& failure);
absl::Status WithRemedies(const absl::Status& status, const Failure& failure);

}  // namespace tilewright
