#include "importer/translate.h"

#include <optional>
#include <utility>
#include <vector>

#include "support/text.h"

namespace tilewright::importer {
namespace {

using Scope = std::map<std::string, Value>;

Scope CapturesOf(const Node& node, absl::Span<const Value> captured) {
  Scope scope;
  for (size_t i = 0; i < captured.size(); ++i) {
    scope[node.source().captures[i]] = captured[i];
  }
  return scope;
}

// An initializer becomes a constant when it is first read.
Value Find(const std::string& name, const SourceGraph& graph, Scope& scope,
           Builder& builder) {
  if (const auto at = scope.find(name); at != scope.end()) return at->second;
  const auto initializer = graph.initializers.find(name);
  if (initializer == graph.initializers.end()) {
    return builder.Fail(Invalid("nothing defines ", Quoted(name)));
  }
  return scope[name] = builder.Constant(initializer->second);
}

Values ImportFunctionBody(Node& node) {
  std::vector<std::optional<TensorType>> types(node.source().inputs.size());
  for (int i = 0; i < std::ssize(types); ++i) {
    if (node.has_input(i)) types[i] = node.input(i).type();
  }
  const absl::StatusOr<SourceGraph> body = node.source().expand(types);
  if (!body.ok()) return {node.builder().Fail(body.status())};
  Scope scope = CapturesOf(node, node.captured());
  for (int i = 0; i < std::ssize(body->inputs); ++i) {
    if (node.has_input(i)) scope[body->inputs[i]] = node.input(i);
  }
  for (const auto& [name, value] : node.source().attributes) {
    node.Ignore({name});
  }
  return Translate(*body, node.frame(), std::move(scope));
}

Values Import(Node& node) {
  const auto& import = node.source().op->import;
  if (const auto* one = std::get_if<Value (*)(Node&)>(&import)) {
    return {(*one)(node)};
  }
  if (const auto* many = std::get_if<Values (*)(Node&)>(&import)) {
    return (*many)(node);
  }
  return ImportFunctionBody(node);
}

void TranslateNode(const SourceNode& source, const SourceGraph& graph,
                   Frame& frame, Scope& scope) {
  Builder& builder = frame.builder();
  builder.set_origin(source.origin);
  std::vector<std::optional<Value>> inputs;
  for (const std::string& name : source.inputs) {
    inputs.emplace_back();
    if (!name.empty()) inputs.back() = Find(name, graph, scope, builder);
  }
  Values captured;
  for (const std::string& name : source.captures) {
    captured.push_back(Find(name, graph, scope, builder));
  }
  if (!builder.ok()) return;
  Node node(source, frame, std::move(inputs), std::move(captured));
  const Values results = Import(node);
  node.RefuseUnread();
  for (int i = 0; builder.ok() && i < node.output_count(); ++i) {
    if (!node.wants(i)) continue;
    if (i < std::ssize(results)) {
      scope[source.outputs[i]] = results[i];
    } else {
      node.Refuse(absl::StrCat("it cannot give output ", i, ", ",
                               Quoted(source.outputs[i])));
    }
  }
}

}  // namespace

Values Translate(const SourceGraph& graph, Frame& frame, Scope given,
                 bool may_cut) {
  Builder& builder = frame.builder();
  const Origin caller = builder.origin();
  for (int i = 0; builder.ok() && i < std::ssize(graph.nodes); ++i) {
    if (may_cut) frame.OfferCut(i);
    TranslateNode(graph.nodes[i], graph, frame, given);
  }
  if (builder.ok()) builder.set_origin(caller);
  Values outputs;
  for (const std::string& name : graph.outputs) {
    outputs.push_back(Find(name, graph, given, builder));
  }
  return outputs;
}

Values Call(const Node& node, const SourceGraph& body, Frame& frame,
            absl::Span<const Value> inputs, absl::Span<const Value> captured) {
  Scope scope = CapturesOf(node, captured);
  // A capture of another of the node's subgraphs may be shadowed in this one.
  std::erase_if(scope, [&](const auto& entry) {
    return body.initializers.contains(entry.first);
  });
  for (size_t i = 0; i < std::min(inputs.size(), body.inputs.size()); ++i) {
    scope[body.inputs[i]] = inputs[i];
  }
  // Old models list a graph's initializers after its inputs.
  if (inputs.size() > body.inputs.size() ||
      (inputs.size() < body.inputs.size() &&
       !body.initializers.contains(body.inputs[inputs.size()]))) {
    frame.builder().Fail(Invalid("its subgraph takes ", body.inputs.size(),
                                 " inputs, but is given ", inputs.size()));
  }
  return Translate(body, frame, std::move(scope));
}

}  // namespace tilewright::importer
