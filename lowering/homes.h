// Chooses home layouts (where tensors are stored) to suit the ops that will
// read them.

#pragma once

#include <optional>
#include <string>

#include "absl/types/span.h"
#include "backend/target.h"
#include "ir/graph.h"
#include "lowering/conv/graph_plans.h"
#include "lowering/emitter.h"
#include "lowering/memory/residents.h"

namespace tilewright {

class Homes {
 public:
  // `log`, unless it is null, gets a line on why each layout was chosen.
  Homes(Emitter& emitter, const GraphPlans& plans, std::string* log)
      : emitter_(emitter),
        plans_(plans),
        log_(log),
        residents_(emitter.tiles(), emitter.target().tile_bytes()) {}

  // Lays out an input, a constant or a tensor from another pipeline stage. It
  // takes the layout that a consumer prefers, else LikePeer, else an even
  // spread.
  Layout ForNew(const Graph& graph, ValueId value,
                absl::Span<const BufferId> carried, bool is_resident);

  // Returns a layout that matches the carried input that `value` is combined
  // with elementwise, as optimizer state is with its weight. `carried` are the
  // buffers of the graph's first inputs.
  std::optional<Layout> LikePeer(const Graph& graph, ValueId value,
                                 absl::Span<const BufferId> carried);

  // Moves a loop's computed operands, and the accumulators that it scatters
  // into, to the layouts that its body wants on every iteration.
  Sources MoveForLoop(const Graph& graph, const Op& loop, Sources operands);

 private:
  std::optional<Layout> Wished(const Graph& graph, ValueId value);
  // The layout in which a gather or a scatter wants its table.
  Wish TableWish(const Graph& graph, const Op& op);

  Emitter& emitter_;
  const GraphPlans& plans_;
  std::string* log_;
  Residents residents_;
};

}  // namespace tilewright
