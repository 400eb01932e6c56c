// The passes between an imported graph and its lowering.

#pragma once

#include <cstdint>
#include <vector>

#include "compiler/options.h"
#include "ir/pass_manager.h"

namespace tilewright {

// The passes that `graph` goes through.
std::vector<Pass> PassesFor(const Graph& graph, const Options& options);

}  // namespace tilewright
