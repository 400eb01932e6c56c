// Classifies a model's initializers as trainable weights, batch norm statistics
// or other constants, by the nodes that read them.

#pragma once

#include <cstdint>
#include <set>
#include <string>
#include <vector>

#include "ir/parameter.h"

namespace tilewright {

struct Initializer {
  enum class Role : uint8_t {
    kWeight,  // Floats of rank one or more, which train by default.
    // The forward pass updates it, as it does a batch norm's running mean.
    kStatistic,
    kOther,  // Also what only sets a shape, scale or limit, or is unused.
  };
  std::string name;
  Parameter value;
  Role role = Role::kOther;
  // It is Role::kOther, but may well be trainable: a scalar such as a learnt
  // temperature, or a Constant node from a converter that stores weights so.
  bool may_be_weight = false;
};

namespace importer {

struct SourceGraph;

// Undoes the deduplication of PyTorch's exporter, which stores equal tensors
// once and aliases them by Identity nodes. Makes each such node an initializer,
// and returns their names. From other producers an Identity ties weights, so
// only those that give batch norm statistics are converted.
std::vector<std::string> SeparateShared(SourceGraph& graph, bool from_pytorch);

// Makes an initializer of each Constant node that holds floats, and gives their
// names.
std::set<std::string> LiftConstants(SourceGraph& graph);

// Lists initializers by first use. None of `constants` is a weight by default.
std::vector<Initializer> ListInitializers(
    const SourceGraph& graph, const std::set<std::string>& constants,
    bool from_pytorch);

}  // namespace importer
}  // namespace tilewright
