// The backend that the options ask for: the host's, or the compiler and the
// simulator together.

#pragma once

#include <memory>

#include "backend/backend.h"
#include "runtime/options.h"

namespace tilewright {

// The backend must outlive what it compiles.
std::unique_ptr<Backend> MakeBackend(const Options& options);

}  // namespace tilewright
