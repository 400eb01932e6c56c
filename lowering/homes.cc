#include "lowering/homes.h"

#include "lowering/ops/indexing.h"
#include "lowering/placement.h"
#include "lowering/tasks/carried.h"

namespace tilewright {

Layout Homes::ForNew(const Graph& graph, ValueId value,
                     absl::Span<const BufferId> carried) {
  if (const auto wished = Wished(graph, value)) return *wished;
  if (const auto peers = LikePeer(graph, value, carried)) return *peers;
  const TensorType& type = graph.type(value);
  return emitter_.RotatedAnew(
      Spread(emitter_, type.shape, Permutation::Identity(type.rank())));
}

std::optional<Layout> Homes::LikePeer(const Graph& graph, ValueId value,
                                      absl::Span<const BufferId> carried) {
  const std::optional<int64_t> peer = PeerOf(graph, value, std::ssize(carried));
  if (!peer) return std::nullopt;
  return HomeOf(emitter_, emitter_.Apply(op::Reshape{graph.type(value).shape},
                                         emitter_.Read(carried[*peer])));
}

Sources Homes::MoveFixed(const Graph& graph, const Op& loop, Sources operands) {
  const Graph& body = *loop.As<op::Loop>()->body;
  const Program& program = emitter_.program();
  for (size_t i = body.outputs().size(); i < operands.size(); ++i) {
    // The others were created with the body's wishes in mind.
    const bool is_computed =
        program.buffers[program.BuffersOf(operands[i])[0]].kind ==
            BufferKind::kActivation &&
        !graph.producer(loop.operands[i]).Is<op::Input>();
    if (const auto home =
            is_computed ? Wished(body, body.inputs()[i]) : std::nullopt) {
      operands[i] = emitter_.Read(Materialise(emitter_, operands[i], *home));
    }
  }
  return operands;
}

std::optional<Layout> Homes::Wished(const Graph& graph, ValueId value) {
  auto wish_of = [&](const Graph& owner, const Op& op,
                     int operand) -> std::optional<Wish> {
    if (op.Is<op::Conv>() || op.Is<op::Matmul>()) {
      return plans_.WishFor(emitter_.target(), op, operand);
    }
    if (!op.Is<op::Gather>() || operand != 0) return std::nullopt;
    return Wish{Wish::Priority::kTable,
                emitter_.RotatedAnew(
                    PreferredTableLayout(emitter_, owner.type(op.operands[0]),
                                         owner.type(op.operands[1]).shape[1]))};
  };
  return FindCreator(graph, value, wish_of);
}

}  // namespace tilewright
