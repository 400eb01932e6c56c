// Estimates one model at many points of a design space, in parallel.

#pragma once

#include <optional>

#include "absl/functional/function_ref.h"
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

// The same for a language model. A row is of a decode step, and a sample is a
// new token.
absl::StatusOr<SweepResult> Sweep(
    const LanguageSource& source, absl::Span<const SweepAxis> axes,
    const Options& base, const LanguageOptions& language,
    absl::FunctionRef<bool(const SweepResult&)> watch);

}  // namespace tilewright
