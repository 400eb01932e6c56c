#include "lowering/conv/plan_cache.h"

#include "backend/target.h"
#include "lowering/conv/planner.h"

namespace tilewright {

std::vector<const std::vector<ConvPlan>*> PlanCache::Get(
    const Target& target, absl::Span<const Request> requests,
    ThreadPool& pool) {
  const std::scoped_lock lock(mutex_);
  auto& known = plans_[{target.tiles(), target.exchange_bytes_per_cycle()}];
  std::vector<const std::vector<ConvPlan>*> answers;
  std::vector<std::pair<const Request, std::vector<ConvPlan>>*> fresh;
  for (const Request& request : requests) {
    const auto [entry, is_new] = known.try_emplace(request);
    if (is_new) fresh.push_back(&*entry);
    answers.push_back(&entry->second);
  }
  pool.For(std::ssize(fresh), [&](int64_t i) {
    const auto& [problem, budget] = fresh[i]->first;
    fresh[i]->second = PlanConv(target, problem, budget);
  });
  return answers;
}

}  // namespace tilewright
