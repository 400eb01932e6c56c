// Turns divisions into multiplications, which vector units do several times
// faster, where no result can show more than a rounding for it:
//
// - by a power of two, which is exact;
// - by another constant, in f32, if the result is then rounded to 16 bits;
// - by the sum of a softmax, which lies between 1 and the length of its line.

#pragma once

#include "ir/graph.h"
#include "support/status.h"

namespace tilewright {

absl::StatusOr<Graph> AvoidDivisions(const Graph& graph);

}  // namespace tilewright
