// The planner's cost model: estimates the cycles and memory of a conv or matmul
// plan on its busiest tile.

#pragma once

#include <array>
#include <cstdint>

#include "backend/machine/cycle_model.h"
#include "backend/machine/fanout.h"
#include "backend/machine/machine_model.h"
#include "lowering/conv/forms.h"

namespace tilewright {

// How a tensor is stored before the plan runs. For the output, it describes the
// tensors that the output is combined with. The default is an even spread over
// the tiles, in the order that suits the plan.
struct Arrival {
  // The most elements that are contiguous both there and in the plan's order.
  int64_t run = kMaxElements;
  bool in_place = false;
  // The most elements that one tile holds, if that is known.
  int64_t block = 0;
  // Whether the tensor has its layout already. If not, a resident operand is
  // assumed to get the one that the plan prefers.
  bool is_placed = false;
};
using Arrivals = std::array<Arrival, 3>;  // By ports of the original problem.

// Returns Arrival::run for a tensor that is stored with its axes in `order`.
int64_t RunOf(const Mapping& tensor, const Permutation& order);

// Whether a vertex needs memory for its partial sums besides its output. The
// vector unit finishes each sum in a register, but the matrix unit comes back
// to all of them with each block of weights.
inline bool HoldsPartials(ConvMethod method, DType partials, DType output) {
  return method == ConvMethod::kMatrix && BytesOf(partials) > BytesOf(output);
}

// Whether each step of a plan computes while the next one's operands arrive.
inline bool IsPipelined(const MachineModel& machine, const ConvPlan& plan) {
  return machine.OverlapsExchange() && Product(plan.serial) > 1;
}

// Whether such a plan finishes each piece of its output before it starts the
// next, so that it holds the partial sums of only one.
bool FinishesPieces(const MachineModel& machine, const ConvPlan& plan,
                    const ConvProblem& problem);

// Only the matrix unit works in passes.
inline int64_t PassesOf(const ConvPlan& plan, const ConvProblem& problem) {
  return plan.method == ConvMethod::kMatrix ? problem.types.passes : 0;
}

struct ConvCost {
  int64_t cycles = 0;  // Syncs, exchanges, compute and the sums across tiles.
  // Memory for temporaries, plus what the result and the resident operands take
  // above an even share.
  int64_t bytes = 0;
  // The cycles that later readers lose if the plan leaves tensors on few tiles,
  // which then do all the sending.
  int64_t later_cycles = 0;
  // What the plan adds to the transfers of inputs and outputs.
  int64_t host_cycles = 0;
  int64_t fixed_bytes = 0;  // No serial split takes `bytes` below this.
  // The most of `cycles` that serial splits could hide, by pipelining.
  int64_t hideable_cycles = 0;
  // Whether an operand is put in the plan's order once, before its multicast.
  std::array<bool, 2> rearranges = {false, false};

  int64_t total() const { return cycles + later_cycles + host_cycles; }
};

// Costs the plans that have the method and the merged groups of `kind`.
class ConvCostModel {
 public:
  ConvCostModel(const Target& target, const Restated& restated,
                const ConvPlan& kind);

  ConvCost Of(const ConvPlan& plan, const Arrivals& arrivals = {}) const;

  // A lower bound of `fixed_bytes`, for plans that split the output like `plan`
  // and also split the sum over tiles.
  int64_t LeastBytesToCombine(const ConvPlan& plan) const;

  // A lower bound for branch and bound. It covers all plans that split the
  // first `decided` dimensions like `plan`, and the rest over at most `tiles`.
  // `plan` must split no other dimension.
  int64_t LeastCycles(const ConvPlan& plan, int decided, int64_t tiles) const;

 private:
  using Sizes = absl::InlinedVector<int64_t, 12>;  // For each dimension.
  // How an operand of the restated problem reaches the tiles.
  struct Feed {
    int64_t tiles = 1;  // That the plan uses.
    Fanout replicas;
    bool is_paired = false;
    bool in_place = false;
    bool is_near = false;  // It lies on the tiles that share it.
    bool at_home = false;  // Only its halo lies on other tiles.
    int64_t run = 0;
    int64_t sent = 0;  // By the tile that holds most, if that is known.
    double share = 1;  // The fraction of steps that pay for a fetch.
  };
  using Feeds = std::array<Feed, 2>;

  Sizes Pieces(const ConvPlan& plan) const;
  ConvWork WorkOf(const Sizes& piece) const;
  int64_t ElementsOf(Port port, const Sizes& piece) const;
  int64_t RunIn(Port port, const Sizes& piece) const;
  Feed FeedOf(const Mapping& tensor, const ConvPlan& plan,
              const Arrival& arrival) const;
  int64_t Moving(Port port, int64_t elements, int64_t run, CopyPath path) const;
  // The cycles of some steps, and what those are if each step's exchange
  // overlaps with the vertex before.
  struct StepsCost {
    double apart = 0;
    double overlapped = 0;
  };
  // The cycles of a tile's serial steps through `part`.
  double StepCycles(const ConvPlan& plan, const Feeds& feeds, const Sizes& part,
                    Sizes& piece, double* hideable = nullptr) const;
  // Recurses over the dimensions from `dim` on.
  StepsCost SumSteps(const ConvPlan& plan, const Feeds& feeds,
                     const Sizes& part, Sizes& piece, int dim) const;
  StepsCost OneStep(const Feeds& feeds, const Sizes& part,
                    const Sizes& piece) const;
  int64_t HostOrderCycles() const;
  double GridCycles(const Feeds& feeds,
                    const std::array<TileLoad<double>, 2>& loads) const;

  const Target& target_;
  const MachineModel machine_;
  const Restated& restated_;
  const ConvProblem& problem_;
  ConvTimer timer_;
  Expr finish_;
  std::array<Dims, 3> dims_;
  std::array<int64_t, 3> even_shares_{};  // In elements.
  int64_t host_cycles_;
};

}  // namespace tilewright
