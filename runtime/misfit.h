// The error for a model that doesn't fit on the chip.

#pragma once

#include "backend/misfit.h"  // IWYU pragma: export
