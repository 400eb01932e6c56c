// The options of a training session or estimate.

#pragma once

#include "compiler/training/training_options.h"  // IWYU pragma: export
