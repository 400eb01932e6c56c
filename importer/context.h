// Name resolution for inlining ONNX functions. What a node's tensor names and
// attributes refer to depends on whether it is in the model's graph or in a
// particular call of a function.

#pragma once

#include <map>
#include <optional>
#include <string>

#include "importer/schemas.h"
#include "ir/graph.h"

namespace tilewright::importer {

// Normalises a domain name: the default domain, "ai.onnx" or "", becomes "".
std::string DomainOf(const std::string& domain);

struct Context;

// An attribute, and the context that resolves the names in its subgraph.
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
  std::string suffix;  // Makes the call's local tensor names unique.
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
  // Returns the node's attributes, resolving references to those of the call. A
  // reference to one that the call lacks is left out.
  BoundAttributes AttributesOf(const onnx::NodeProto& node) const;
  Origin OriginOf(const onnx::NodeProto& node) const;
};

}  // namespace tilewright::importer
