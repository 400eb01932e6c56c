// Runs the stages of a pipeline together, each on a simulated chip of its own.

#pragma once

#include <memory>

#include "backend/backend.h"
#include "runtime/stages/compile_stages.h"

namespace tilewright {

// One stage is a plain chip. The options and the pool must outlive the result.
std::unique_ptr<Executable> MakeExecutable(CompiledStages compiled,
                                           const Options& options,
                                           ThreadPool& pool);

}  // namespace tilewright
