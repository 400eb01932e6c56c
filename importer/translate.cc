#include "importer/translate.h"

#include <algorithm>
#include <optional>
#include <utility>
#include <vector>

#include "absl/functional/overload.h"
#include "importer/padded_nodes.h"
#include "support/text.h"

namespace tilewright::importer {
namespace {

Scope CapturesOf(const Node& node, absl::Span<const Item> captured) {
  Scope scope;
  for (size_t i = 0; i < captured.size(); ++i) {
    scope[node.source().captures[i]] = captured[i];
  }
  return scope;
}

// An initializer becomes a constant when it is first read.
Item Find(const std::string& name, const SourceGraph& graph, Scope& scope,
          Builder& builder) {
  if (const auto at = scope.find(name); at != scope.end()) return at->second;
  const auto initializer = graph.initializers.find(name);
  if (initializer == graph.initializers.end()) {
    return builder.Fail(Invalid("nothing defines ", Quoted(name)));
  }
  return scope[name] = builder.Constant(initializer->second);
}

Items ImportFunctionBody(Node& node, const FunctionBody& how) {
  auto cast = [&](Value x, DType type) {
    const Value y = Cast(x, type);
    auto& padded = node.frame().padding().padded;
    if (const auto at = padded.find(x.id()); at != padded.end())
      padded[y.id()] = at->second;
    return y;
  };
  std::vector<std::optional<Value>> inputs(node.input_count());
  std::vector<std::optional<TensorType>> types(inputs.size());
  for (int i = 0; i < node.input_count(); ++i) {
    if (!node.has_input(i)) continue;
    const Value x = node.input(i);
    const bool widens = how.widens && IsHalf(x.dtype());
    types[i] = inputs[i].emplace(widens ? cast(x, DType::kF32) : x).type();
  }
  const absl::StatusOr<SourceGraph> body = node.source().expand(types);
  if (!body.ok()) return {node.builder().Fail(body.status())};
  Scope scope = CapturesOf(node, node.captured());
  for (size_t i = 0; i < std::min(inputs.size(), body->inputs.size()); ++i) {
    if (const std::optional<Value>& x = inputs[i]) scope[body->inputs[i]] = *x;
  }
  for (const auto& [name, value] : node.source().attributes) {
    node.Ignore({name});
  }
  Items results = Translate(*body, node.frame(), std::move(scope));
  for (Item& result : results) {
    if (how.widens) result = cast(result.tensors[0], node.input(0).dtype());
  }
  return results;
}

Items Import(const SourceNode& source, Frame& frame, const Items& reads) {
  Node node(source, frame, reads);
  Items results = std::visit(
      absl::Overload(
          [&](const FunctionBody& how) {
            return ImportFunctionBody(node, how);
          },
          [&](Value (*import)(Node&)) { return Items{import(node)}; },
          [&](Values (*import)(Node&)) {
            const Values tensors = import(node);
            return Items(tensors.begin(), tensors.end());
          },
          [&](Items (*import)(Node&)) { return import(node); }),
      source.op->import);
  node.RefuseUnread();
  return results;
}

void TranslateNode(const SourceNode& source, const SourceGraph& graph,
                   Frame& frame, Scope& scope) {
  Builder& builder = frame.builder();
  builder.set_origin(source.origin);
  Items reads;
  for (const std::string& name : source.Reads()) {
    reads.push_back(Find(name, graph, scope, builder));
  }
  if (!builder.ok()) return;
  auto import = [&](Frame& into, const Items& items) {
    return Import(source, into, items);
  };
  const Items results =
      ImportWithPadding(source, frame, std::move(reads), import);
  for (size_t i = 0; builder.ok() && i < source.outputs.size(); ++i) {
    if (source.outputs[i].empty()) continue;
    if (i < results.size()) {
      scope[source.outputs[i]] = results[i];
    } else {
      builder.Fail(Unsupported("it cannot give output ", i, ", ",
                               Quoted(source.outputs[i])));
    }
  }
}

}  // namespace

Items Translate(const SourceGraph& graph, Frame& frame, Scope given,
                bool may_cut) {
  Builder& builder = frame.builder();
  const Origin caller = builder.origin();
  for (int i = 0; builder.ok() && i < std::ssize(graph.nodes); ++i) {
    if (may_cut) frame.OfferCut(i);
    TranslateNode(graph.nodes[i], graph, frame, given);
  }
  if (builder.ok()) builder.set_origin(caller);
  Items outputs;
  for (const std::string& name : graph.outputs) {
    outputs.push_back(Find(name, graph, given, builder));
  }
  return outputs;
}

Items Call(const Node& node, const SourceGraph& body, Frame& frame,
           absl::Span<const Item> inputs, absl::Span<const Item> captured) {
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
