// Emits the steps of each conv and matmul, following its plan.

#pragma once

#include <cstdint>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "backend/program/plan_record.h"
#include "lowering/conv/graph_plans.h"
#include "lowering/emitter.h"
#include "lowering/ops/packing.h"

namespace tilewright {

class ConvLowering {
 public:
  ConvLowering(Emitter& emitter, const GraphPlans& plans)
      : emitter_(emitter), plans_(plans) {}

  SourceId Emit(const Op& op, const Sources& operands);

  std::vector<PlanRecord>& records() { return records_; }

 private:
  // An operand fetched once for siblings: equal ops that all read it, such as
  // attention's three projections.
  struct Shared {
    BufferId buffer;
    int64_t readers_left = 0;
  };

  // An operand, with its scales and zero points if it is packed.
  struct Factor {
    SourceId source;
    std::vector<GroupedSource> grouped;
  };
  using Factors = std::array<Factor, 2>;

  Factor Viewed(Factor factor, absl::Span<const View> views);
  // The operands and the result have the original problem's axes.
  SourceId EmitProblem(const Op& op, Factors operands, const Sources& extras);
  // Here they have the restated problem's axes.
  SourceId EmitSteps(const ConvProblem& problem, const Choice& choice,
                     const Factors& operands, const Sources& extras,
                     std::array<BufferId, 2>& fetched);

  Emitter& emitter_;
  const GraphPlans& plans_;
  std::vector<PlanRecord> records_;
  absl::flat_hash_map<const Op*, Shared> shared_;  // By the siblings' leader.
};

}  // namespace tilewright
