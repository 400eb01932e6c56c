#include "importer/context.h"

#include "onnx/onnx_pb.h"
#include "support/text.h"

namespace tilewright::importer {

std::string DomainOf(const std::string& domain) {
  return domain == "ai.onnx" ? "" : Printable(domain);
}

std::string Context::Name(const std::string& name) const {
  if (const auto at = arguments.find(name); at != arguments.end()) {
    return at->second;
  }
  return name.empty() ? "" : Printable(name) + suffix;
}

BoundAttributes Context::AttributesOf(const onnx::NodeProto& node) const {
  BoundAttributes bound;
  for (const onnx::AttributeProto& attribute : node.attribute()) {
    if (attribute.name().starts_with("__")) continue;  // A tool's own notes.
    if (attribute.ref_attr_name().empty()) {
      bound[Printable(attribute.name())] = {&attribute, this};
    } else if (const auto at =
                   attributes.find(Printable(attribute.ref_attr_name()));
               at != attributes.end()) {
      bound[Printable(attribute.name())] = at->second;
    }
  }
  return bound;
}

Origin Context::OriginOf(const onnx::NodeProto& node) const {
  if (caller) return *caller;
  // Outputs are unique, so an unnamed node goes by its first.
  std::string name = node.name();
  for (const std::string& output : node.output()) {
    if (name.empty()) name = output;
  }
  return {Printable(name), Printable(node.op_type())};
}

}  // namespace tilewright::importer
