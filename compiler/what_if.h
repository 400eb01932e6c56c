// Measures what a little more of each figure of the chip would gain. For a rate
// or a latency it times the same programs again. More tiles or larger ones need
// a new compile.

#pragma once

#include "absl/functional/function_ref.h"
#include "backend/package.h"

namespace tilewright {

using WhatIfs = google::protobuf::RepeatedPtrField<Profile::WhatIf>;

// It leaves out the figures that the package makes no use of. A package that
// doesn't fit gives none.
absl::StatusOr<WhatIfs> MeasureWhatIfs(
    const Package& package, ThreadPool& pool,
    absl::FunctionRef<absl::StatusOr<Package>(const Target&)> compile,
    absl::FunctionRef<Profile(const Package&)> measure);

}  // namespace tilewright
