// Seeded graphs that mix every kind of op, and the chips and options to compile
// them for.

#pragma once

#include "runtime/options.h"
#include "runtime/tests/random_graphs.h"  // IWYU pragma: export

namespace tilewright {

// Its values are whole numbers from -2 to 2 and its sums are short, so every
// order of summing gives the same bits, in f16 too.
Graph RandomNetwork(RandomGraph& g);

// Some have too little memory for the graph, or more chips than it has layers.
Options RandomOptions(RandomGraph& g, const Graph& network);

}  // namespace tilewright
