#include "lowering/homes.h"

#include "ir/footprint.h"
#include "lowering/ops/control_flow.h"
#include "lowering/ops/indexing.h"
#include "lowering/placement.h"
#include "lowering/tasks/carried.h"

namespace tilewright {

Layout Homes::ForNew(const Graph& graph, ValueId value,
                     absl::Span<const BufferId> carried, bool is_resident) {
  if (const auto wished = Wished(graph, value))
    return is_resident ? residents_.Place(*wished, graph.type(value).dtype)
                       : *wished;
  const std::optional<Layout> peers = LikePeer(graph, value, carried);
  if (log_ != nullptr) {
    *log_ += peers ? "  laid out like the state that it is combined with\n"
                   : "  spread evenly, since no consumer prefers a layout\n";
  }
  if (peers) return *peers;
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

Sources Homes::MoveForLoop(const Graph& graph, const Op& loop,
                           Sources operands) {
  const Graph& body = *loop.As<op::Loop>()->body;
  const Program& program = emitter_.program();
  auto summed_into = [&](const Graph& owner, const Op& op,
                         int operand) -> std::optional<Wish> {
    const auto* scatter = op.As<op::Scatter>();
    if (scatter == nullptr || !scatter->fn || operand != 0) return std::nullopt;
    return TableWish(owner, op);
  };
  for (size_t i = 1; i < operands.size(); ++i) {
    const Op& producer = graph.producer(loop.operands[i]);
    std::optional<Layout> home;
    if (i < body.outputs().size()) {
      if (producer.Is<op::Broadcast>())
        home = FindCreator(body, body.inputs()[i], summed_into, log_);
    } else if (program.buffers[program.BuffersOf(operands[i])[0]].kind ==
                   BufferKind::kActivation &&
               !producer.Is<op::Input>()) {
      // The others were created with the body's wishes in mind.
      home = Wished(body, body.inputs()[i]);
    }
    if (!home || emitter_.LiesIn(operands[i], *home)) continue;
    emitter_.set_layer(OwnerOf(*loop.As<op::Loop>(), i));
    operands[i] = emitter_.Read(Materialise(emitter_, operands[i], *home));
  }
  emitter_.set_layer(LayerOf(loop));
  return operands;
}

Wish Homes::TableWish(const Graph& graph, const Op& op) {
  return {Wish::Priority::kTable, emitter_.RotatedAnew(PreferredTableLayout(
                                      emitter_, graph.type(op.operands[0]),
                                      graph.type(op.operands[1]).shape[1]))};
}

std::optional<Layout> Homes::Wished(const Graph& graph, ValueId value) {
  auto wish_of = [&](const Graph& owner, const Op& op,
                     int operand) -> std::optional<Wish> {
    if (IsProduct(op)) {
      return plans_.WishFor(emitter_.target(), op, operand);
    }
    const bool indexes =
        op.Is<op::Gather>() ||
        (op.Is<op::Scatter>() && IsCache(owner, op.operands[0]));
    if (!indexes || operand != 0) return std::nullopt;
    return TableWish(owner, op);
  };
  return FindCreator(graph, value, wish_of, log_);
}

}  // namespace tilewright
