// A folder of compiled programs, which processes may share. An entry is one
// file that appears by a rename, so none is ever seen half written.

#pragma once

#include <cstdint>

#include "absl/functional/function_ref.h"
#include "backend/package.h"
#include "compiler/options.h"
#include "ir/graph.h"

namespace tilewright {

// Gives the entry for this graph if there is a sound one. Otherwise it calls
// `compile` and keeps the result, or adds a warning to it. With no folder in
// the options, it only calls `compile`.
absl::StatusOr<Package> CompileCached(
    const Graph& optimised, const Options& options, ThreadPool& pool,
    absl::FunctionRef<absl::StatusOr<Package>()> compile);

}  // namespace tilewright
