// Estimates one model at many points of a design space, in parallel.

#pragma once

#include <optional>
#include <variant>

#include "absl/functional/function_ref.h"
#include "runtime/sweep/goals.h"
#include "runtime/sweep/points.h"               // IWYU pragma: export
#include "runtime/sweep/sweep_result.pb.h"      // IWYU pragma: export
#include "runtime/training/training_options.h"  // IWYU pragma: export

namespace tilewright {

// With `training`, each point is a training step. A point that doesn't fit or
// can't be compiled still gets a row, but it is an error if none compiles.
//
// `watch` gets the finished rows, on the caller's thread: at the start, when
// there are more, and several times a second. If it returns false, no further
// point starts, and the result has only those that had started.
absl::StatusOr<SweepResult> Sweep(
    const Model& model, absl::Span<const SweepAxis> axes, const Options& base,
    const std::optional<TrainingOptions>& training,
    absl::FunctionRef<bool(const SweepResult&)> watch);

// A model under a name, which tells it from the others of its sweep.
struct SweptModel {
  std::string name;
  std::variant<Model, LanguageSource> model;
};

// Reads a model to sweep. An ONNX decoder is a language model only if
// `language` or an axis sets an option of one.
absl::StatusOr<SweptModel> OpenToSweep(std::string name,
                                       const std::filesystem::path& path,
                                       absl::Span<const SweepAxis> axes,
                                       const LanguageOptions& language);

struct SweepOptions {
  std::optional<TrainingOptions> training;  // Only for ONNX models.
  LanguageOptions language;
  SweepGoals goals;
  // A file that keeps the finished rows. Those that it has are not estimated
  // again.
  std::filesystem::path resume;
};

// The same for any models. If there are several, the first axis is "model", and
// each has its own Pareto front. A language model's row is of a decode step,
// and its samples are tokens.
absl::StatusOr<SweepResult> SweepModels(
    absl::Span<const SweptModel> models, absl::Span<const SweepAxis> axes,
    const Options& base, const SweepOptions& how,
    absl::FunctionRef<bool(const SweepResult&)> watch);

}  // namespace tilewright
