// Lowers convs and matmuls, and keeps their plans.

#pragma once

#include <optional>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "ir/graph.h"
#include "lowering/conv/geometry.h"
#include "lowering/emitter.h"
#include "lowering/layout/creators.h"
#include "support/thread_pool.h"

namespace tilewright {

class ConvLowering {
 public:
  explicit ConvLowering(Emitter& emitter) : emitter_(emitter) {}

  // Validates every conv and matmul of `graph` and its bodies, and plans each
  // distinct problem once. The graph must outlive this object.
  absl::Status Plan(const Graph& graph, const ConvOptions& options,
                    ThreadPool& pool, std::vector<std::string>& warnings);

  std::optional<Wish> WishFor(const Graph& graph, const Op& op,
                              int operand) const;

  SourceId Emit(const Graph& graph, const Op& op, const Sources& operands);

 private:
  absl::Status Collect(const Graph& graph, const ConvOptions& options,
                       std::vector<std::string>& warnings);
  SourceId EmitProblem(const ConvProblem& problem, SourceId input,
                       SourceId weights, const Expr& epilogue,
                       const Sources& extras);

  Emitter& emitter_;
  // Both are only looked up, so their order can't matter.
  absl::flat_hash_map<const Op*, ConvGeometry> geometries_;
  absl::flat_hash_map<ConvProblem, ConvPlan> plans_;
};

}  // namespace tilewright
