// The passes between an imported graph and its lowering.

#pragma once

#include <cstdint>
#include <vector>

#include "compiler/options.h"
#include "ir/module.h"
#include "ir/pass_manager.h"
#include "transforms/quantisation/pack_weights.h"

namespace tilewright {

// The passes that `graph` goes through.
std::vector<Pass> PassesFor(const Graph& graph, const Options& options,
                            const Peaks& peaks = {});

// How the options pack weights. It refers to them, as the passes do.
WeightPacking WeightPackingOf(const Options& options);

}  // namespace tilewright
