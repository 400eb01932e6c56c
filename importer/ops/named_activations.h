// The activations that an attribute can name, in a recurrent layer or in one of
// onnxruntime's fused ops.

#pragma once

#include <optional>
#include <string_view>

#include "importer/node.h"

namespace tilewright::importer {

struct NamedActivation {
  std::string_view name;
  Value (*apply)(Value x, double first, double second);
  // The defaults of the parameters that it takes.
  std::optional<double> first;
  std::optional<double> second;
};

// Ignores case. Gives null, and fails the node, if there is none.
const NamedActivation* FindActivation(const Node& node, std::string_view name);

}  // namespace tilewright::importer
