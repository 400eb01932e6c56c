// Lowers convs and matmuls by their plans.

#pragma once

#include <cstdint>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "backend/program/plan_record.h"
#include "lowering/conv/graph_plans.h"
#include "lowering/emitter.h"

namespace tilewright {

class ConvLowering {
 public:
  ConvLowering(Emitter& emitter, const GraphPlans& plans)
      : emitter_(emitter), plans_(plans) {}

  SourceId Emit(const Op& op, const Sources& operands);

  std::vector<PlanRecord>& records() { return records_; }

 private:
  // An operand that one sibling fetched, for the others.
  struct Shared {
    BufferId buffer;
    int64_t readers_left = 0;
  };

  // The sources are as the original problem has them, and so is the result.
  SourceId EmitProblem(const Op& op, std::array<SourceId, 2> operands,
                       const Sources& extras);
  // Here they are as the restated problem has them.
  SourceId EmitSteps(const ConvProblem& problem, const Choice& choice,
                     const std::array<SourceId, 2>& operands,
                     const Sources& extras, std::array<BufferId, 2>& fetched);

  Emitter& emitter_;
  const GraphPlans& plans_;
  std::vector<PlanRecord> records_;
  absl::flat_hash_map<const Op*, Shared> shared_;  // By the siblings' leader.
};

}  // namespace tilewright
