// The compiler and the simulator together, as a backend.

#pragma once

#include <memory>

#include "backend/backend.h"
#include "runtime/options.h"

namespace tilewright {

// The backend must outlive what it compiles.
std::unique_ptr<Backend> MakeSimulatorBackend(const Options& options);

}  // namespace tilewright
