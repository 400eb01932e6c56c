// What the compiler takes: a graph, whose inputs have roles (ir/roles.h) and
// whose constants are parameters (ir/parameter.h).

#pragma once

#include <map>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "ir/graph.h"  // IWYU pragma: export

namespace tilewright {

// The largest magnitude that sample data gave each operand of a conv or matmul,
// by its node's name and its position among the operands of all that node's.
using Peaks = std::map<std::pair<std::string, size_t>, double>;

// A type of floats, or a packed format.
using CacheType = std::variant<DType, Packing>;

// The key/value caches of a graph's attend ops.
struct CacheShape {
  int64_t sequences = 1;
  int64_t blocks = 1;  // For each sequence. Attention reads one at a time.
  int64_t block = 1;   // Its positions: a multiple of the tokens in a run.
  std::optional<CacheType> storage;  // By default, the keys' own type.
};

struct Module {
  Graph graph;
  // Whether it is one segment of several, which takes only the chips that it
  // can use.
  bool is_segment = false;
  Peaks peaks;
  std::optional<CacheShape> caches;
};

// The values of a graph's constants in order, with those of its bodies.
std::vector<Parameter> ParametersOf(const Graph& graph);

bool HasCaches(const Graph& graph);

}  // namespace tilewright
