// The host's plain evaluator as a device. It is the one device that takes a
// graph, and it counts no cycles.

#pragma once

#include <cstdint>
#include <memory>

#include "backend/device.h"
#include "ir/graph.h"

namespace tilewright {

// The first `state` inputs stay on the device, and each run replaces them with
// the first `state` outputs.
std::unique_ptr<Device> MakeHostDevice(Graph graph, int64_t state);

}  // namespace tilewright
