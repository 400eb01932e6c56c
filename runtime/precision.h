// The precisions that a model can be told to run in.

#pragma once

#include "compiler/precision.h"  // IWYU pragma: export
