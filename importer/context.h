// What the names in a node's proto mean, which depends on where it stands: in
// the model's graph, or in one call of a function.

#pragma once

#include <map>
#include <optional>
#include <string>

#include "importer/schemas.h"
#include "ir/graph.h"

namespace tilewright::importer {

// The default domain has two names, and this gives "" for both.
std::string DomainOf(const std::string& domain);

struct Context;

// An attribute, and the context in which the names in its graph are meant.
struct BoundAttribute {
  const onnx::AttributeProto* proto;
  const Context* context;
};
using BoundAttributes = std::map<std::string, BoundAttribute>;

struct Context {
  Opsets opsets;
  // The rest describe the call, if there is one.
  std::optional<Origin> caller;
  BoundAttributes attributes;
  std::map<std::string, std::string> arguments;
  std::string suffix;  // Sets the call's own tensors apart.
  int depth = 0;

  // Takes the opsets that a model or a function imports.
  template <typename Proto>
  void AddOpsets(const Proto& proto) {
    for (const auto& opset : proto.opset_import()) {
      opsets[DomainOf(opset.domain())] = opset.version();
    }
  }

  // A tensor's name once the call is inlined.
  std::string Name(const std::string& name) const;
  // A reference to an attribute that the call lacks leaves the node without.
  BoundAttributes AttributesOf(const onnx::NodeProto& node) const;
  Origin OriginOf(const onnx::NodeProto& node) const;
};

}  // namespace tilewright::importer
