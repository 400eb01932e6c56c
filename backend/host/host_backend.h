// The host evaluator as a backend. It runs every op, and counts no cycles.

#pragma once

#include <memory>

#include "backend/backend.h"

namespace tilewright {

std::unique_ptr<Backend> MakeHostBackend();

}  // namespace tilewright
