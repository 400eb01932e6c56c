#pragma once

#include "absl/status/status.h"

// Registers a vertex, and the op com.example.SoftNorm, which runs it.
absl::Status RegisterSoftNorm();
