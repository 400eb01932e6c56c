// Lowers a graph so that it fits one chip, at as little cost as it can find.

#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "backend/package.h"  // IWYU pragma: export
#include "compiler/options.h"
#include "lowering/lower.h"  // IWYU pragma: export

namespace tilewright {

// Lowers an optimised graph, slicing, recomputing and streaming as needed. Not
// fitting is no error: ask the result's profiler. The options fill in the rest
// of `how`, and a room in `how` is tried first. A stage gets less effort,
// since it is compiled again for each cut.
absl::StatusOr<std::unique_ptr<ChipProgram>> LowerGraph(const Graph& graph,
                                                        const Options& options,
                                                        LowerOptions how,
                                                        ThreadPool& pool,
                                                        bool is_stage = false);

// Writes the files of --dump-ir that belong to chip `index`, such as
// chip0-program.txt. With no folder it does nothing.
absl::Status DumpChip(const ChipProgram& chip, int64_t index,
                      const std::string& folder);

}  // namespace tilewright
