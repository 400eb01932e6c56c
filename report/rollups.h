// Sums a report's layers by their op, their module and their repeated block.

#pragma once

#include "backend/profile.pb.h"

namespace tilewright {

// Fills in `rollups`, and the module of each layer that has none, from its
// name:
// "/encoder/layer.0/output/MatMul" is in "encoder.layer.0.output".
void AddRollups(Profile& profile);

}  // namespace tilewright
