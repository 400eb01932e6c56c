// What each of a model's initializers is for, judged by the nodes that read it.

#pragma once

#include <cstdint>
#include <set>
#include <string>
#include <vector>

#include "ir/tensor.h"

namespace tilewright {

struct Initializer {
  enum class Role : uint8_t {
    kWeight,     // Floats of rank one or more, which train by default.
    kStatistic,  // A batch norm's running mean or variance.
    kOther,      // Also what only sets a shape, scale or limit, or is unused.
  };
  std::string name;
  Tensor value;
  Role role = Role::kOther;
  // Of Role::kOther, but it may well be a parameter: a scalar such as a learnt
  // temperature, or a Constant node from a converter that stores weights so.
  bool may_be_weight = false;
};

namespace importer {

struct SourceGraph;

// PyTorch's exporter stores equal tensors once, and names the others by
// Identity nodes. This makes each such node an initializer, and gives their
// names. From other producers an Identity ties weights, so it takes only those
// that give statistics.
std::vector<std::string> SeparateShared(SourceGraph& graph, bool from_pytorch);

// Makes an initializer of each Constant node that holds floats, and gives their
// names.
std::set<std::string> LiftConstants(SourceGraph& graph);

// In the order of their first use. None of `constants` is a weight by default.
std::vector<Initializer> ListInitializers(
    const SourceGraph& graph, const std::set<std::string>& constants,
    bool from_pytorch);

}  // namespace importer
}  // namespace tilewright
