// Plans and times one conv or matmul by itself.

#pragma once

#include "compiler/layer_plan.h"  // IWYU pragma: export
