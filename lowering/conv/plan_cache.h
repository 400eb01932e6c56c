// Caches the planner's results for one kind of tile, so that equal layers,
// later shapes and later attempts to fit search only once.

#pragma once

#include <cstdint>
#include <map>
#include <mutex>
#include <utility>
#include <vector>

#include "absl/container/node_hash_map.h"
#include "absl/types/span.h"
#include "lowering/conv/problem.h"
#include "support/thread_pool.h"

namespace tilewright {

class PlanCache {
 public:
  using Request = std::pair<ConvProblem, int64_t>;  // With its budget.

  // Returns PlanConv's result for each request, searching for the new ones in
  // parallel. The lists last as long as the cache.
  std::vector<const std::vector<ConvPlan>*> Get(
      const Target& target, absl::Span<const Request> requests,
      ThreadPool& pool);

 private:
  std::mutex mutex_;
  // By the tiles and the exchange's rate, which attempts to fit vary.
  std::map<std::pair<int64_t, int64_t>,
           absl::node_hash_map<Request, std::vector<ConvPlan>>>
      plans_;
};

}  // namespace tilewright
