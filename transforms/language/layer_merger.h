// Builds the body of a loop that stands for several equal layers, and finds
// what the loop must carry and be given.

#pragma once

#include <map>
#include <optional>
#include <vector>

#include "ir/builder.h"

namespace tilewright {

// `count` layers of `size` ops each, from `first` on in a list of the ops that
// do a graph's work. The rest are views, constants and what is cheaply made of
// its inputs.
struct LayerRun {
  size_t first = 0;
  size_t size = 0;
  size_t count = 0;
  size_t end() const { return first + size * count; }
};

struct MergedLayers {
  Graph body;
  Origin origin;
  // Values of the graph. Each carried value has its start, unless no trip reads
  // it, and what it is after the last layer.
  struct Carried {
    ValueId start;
    ValueId last;
  };
  std::vector<Carried> carried;
  std::vector<ValueId> fixed;
};

// Gives nothing if the layers differ in more than their constants, or pass on
// what a loop can't carry.
std::optional<MergedLayers> MergeLayers(const Graph& graph,
                                        const std::vector<const Op*>& work,
                                        LayerRun run);

}  // namespace tilewright
