// A compiled program on one simulated chip.

#pragma once

#include <memory>

#include "backend/backend.h"
#include "runtime/compiled.h"
#include "runtime/options.h"

namespace tilewright {

// The options and the pool must outlive it.
std::unique_ptr<Executable> MakeSimulated(std::shared_ptr<Compiled> compiled,
                                          const Options& options,
                                          ThreadPool& pool);

}  // namespace tilewright
