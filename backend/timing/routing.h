// Routes one step's copies over a mesh or a torus.
//
// - A block that several tiles want is multicast, once for each rectangle that
//   they fill.
// - DRAM can't multicast, so one of those tiles reads the block and then passes
//   it on.
// - A tensor in DRAM lies in the channels nearest to the tiles that read it,
//   with as much in each. So a write goes to all channels alike.

#pragma once

#include "backend/machine/network_load.h"
#include "backend/program/program.h"

namespace tilewright {

struct RoutedStep : NetworkLoad::Total {
  bool passes_on = false;  // Whether a tile multicasts what it has read.
};

RoutedStep RouteStep(const Program& program, const Step& step,
                     const Target& target, const Grid& grid);

}  // namespace tilewright
