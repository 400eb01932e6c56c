#include "transforms/memory/hide_latency.h"

#include <algorithm>
#include <functional>
#include <queue>
#include <utility>

namespace tilewright {

std::vector<int> HideLatency(const ScheduleProblem& problem,
                             absl::Span<const Durations> durations,
                             const std::vector<bool>& eager) {
  std::vector<std::vector<int>> later(problem.size());
  std::vector<size_t> waits(problem.size());
  for (int i = 0; i < std::ssize(problem); ++i) {
    for (const auto* earlier : {&problem[i].reads, &problem[i].after}) {
      for (const int other : *earlier) later[other].push_back(i);
      waits[i] += earlier->size();
    }
  }
  // A node waits in `coming` for its operands' transfers, and then in `ready`.
  using Entry = std::pair<double, int>;
  std::priority_queue<Entry, std::vector<Entry>, std::greater<>> coming;
  std::priority_queue<Entry, std::vector<Entry>, std::greater<>> ready;
  std::vector<double> arrival(problem.size());
  for (int i = 0; i < std::ssize(problem); ++i) {
    if (waits[i] == 0) coming.emplace(0, i);
  }
  double now = 0;
  double queue_free = 0;
  std::vector<int> order;
  while (order.size() < problem.size()) {
    if (ready.empty()) now = std::max(now, coming.top().first);
    for (; !coming.empty() && coming.top().first <= now; coming.pop())
      ready.emplace(eager[coming.top().second] ? 0 : 1, coming.top().second);
    const int node = order.emplace_back(ready.top().second);
    ready.pop();
    double end = now += durations[node].work;
    if (durations[node].transfer > 0)
      end = queue_free = std::max(now, queue_free) + durations[node].transfer;
    for (const int other : later[node]) {
      arrival[other] = std::max(arrival[other], end);
      if (--waits[other] == 0) coming.emplace(arrival[other], other);
    }
  }
  return order;
}

}  // namespace tilewright
