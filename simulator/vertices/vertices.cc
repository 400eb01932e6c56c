#include "simulator/vertices/vertices.h"

#include <type_traits>

#include "simulator/vertices/expression.h"

namespace tilewright {
namespace {

void Run(const vertex::Map& map, const VertexCall& call) {
  RunMap(map.expr, call.inputs, call.outputs[0], call.scratch);
}

}  // namespace

absl::Status RunVertex(const Vertex& vertex, const VertexCall& call) {
  call.scratch.Reset();
  return std::visit(
      [&](const auto& one) {
        if constexpr (std::is_void_v<decltype(Run(one, call))>) {
          Run(one, call);
          return absl::OkStatus();
        } else {
          return Run(one, call);
        }
      },
      vertex);
}

}  // namespace tilewright
