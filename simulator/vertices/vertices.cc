#include "simulator/vertices/vertices.h"

#include <type_traits>

#include "simulator/vertices/expression.h"

namespace tilewright {
namespace {

BoundVertex Bind(const vertex::Map& map, const VertexCall& like) {
  return [expr = BoundExpr(map.expr, /*is_epilogue=*/false, like.inputs,
                           like.outputs[0])](const VertexCall& call) {
    expr.Run(nullptr, call.inputs, call.outputs[0], call.scratch);
    return absl::OkStatus();
  };
}

template <typename Kind>
BoundVertex Bind(const Kind& vertex, const VertexCall& /*like*/) {
  return [&vertex](const VertexCall& call) {
    if constexpr (std::is_void_v<decltype(Run(vertex, call))>) {
      Run(vertex, call);
      return absl::OkStatus();
    } else {
      return Run(vertex, call);
    }
  };
}

}  // namespace

BoundVertex BindVertex(const Vertex& vertex, const VertexCall& like) {
  return std::visit([&](const auto& one) { return Bind(one, like); }, vertex);
}

}  // namespace tilewright
