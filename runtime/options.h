// The options of a session, an estimate or a compile.

#pragma once

#include "compiler/options.h"  // IWYU pragma: export
