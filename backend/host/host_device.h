// The host's plain evaluator as a device. It is the one device that takes a
// graph, and it counts no cycles.

#pragma once

#include <memory>

#include "backend/device.h"
#include "ir/graph.h"

namespace tilewright {

std::unique_ptr<Device> MakeHostDevice(Graph graph);

}  // namespace tilewright
