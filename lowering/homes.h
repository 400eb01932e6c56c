// Chooses where tensors should lie for the ops that will use them.

#pragma once

#include <optional>

#include "absl/types/span.h"
#include "backend/target.h"
#include "ir/graph.h"
#include "lowering/conv/graph_plans.h"
#include "lowering/emitter.h"
#include "lowering/memory/residents.h"

namespace tilewright {

class Homes {
 public:
  Homes(Emitter& emitter, const GraphPlans& plans)
      : emitter_(emitter),
        plans_(plans),
        residents_(emitter.tiles(), emitter.target().tile_bytes()) {}

  // For an input, a constant or what another stage sends: its creator's layout,
  // else LikePeer, else an even spread.
  Layout ForNew(const Graph& graph, ValueId value,
                absl::Span<const BufferId> carried, bool is_resident);

  // The layout in which `value` lies like a carried input that it is combined
  // with. `carried` are the buffers of the graph's first inputs.
  std::optional<Layout> LikePeer(const Graph& graph, ValueId value,
                                 absl::Span<const BufferId> carried);

  // Moves a loop's computed operands, and the sums that it scatters into, to
  // where its body wants them on every trip.
  Sources MoveForLoop(const Graph& graph, const Op& loop, Sources operands);

 private:
  std::optional<Layout> Wished(const Graph& graph, ValueId value);
  // Of a gather or a scatter.
  Wish TableWish(const Graph& graph, const Op& op);

  Emitter& emitter_;
  const GraphPlans& plans_;
  Residents residents_;
};

}  // namespace tilewright
