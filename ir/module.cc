#include "ir/module.h"

#include <algorithm>
#include <iterator>

namespace tilewright {

std::vector<Parameter> ParametersOf(const Graph& graph) {
  std::vector<Parameter> parameters;
  for (const Op& op : graph.ops()) {
    if (const auto* constant = op.As<op::Constant>())
      parameters.push_back(constant->value);
    for (const GraphRef& body : BodiesOf(op.attrs))
      std::ranges::move(ParametersOf(*body), std::back_inserter(parameters));
  }
  return parameters;
}

bool HasCaches(const Graph& graph) {
  return std::ranges::any_of(ParametersOf(graph), &Parameter::is_cache);
}

}  // namespace tilewright
