// Imports Einsum (Einstein summation) as views, sums and matmuls.

#pragma once

#include "importer/node.h"

namespace tilewright::importer {

// Operands are multiplied from left to right.
Value Einsum(Node& node);

}  // namespace tilewright::importer
