// The warning for a run that turns numbers into NaN.

#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "importer/model.h"
#include "runtime/feeds.h"
#include "runtime/options.h"

namespace tilewright {

// Gives a warning if `outputs` hold NaN though `feeds` don't. To name the node,
// it runs the model again, from the `bindings` that run number `run`
// left. `model` has the segments of that run.
std::optional<std::string> WarnOfNan(const Model& model, const Options& options,
                                     uint64_t run, const TensorMap& feeds,
                                     const TensorMap& outputs,
                                     Bindings bindings);

}  // namespace tilewright
