#include "transforms/memory/scheduler.h"

#include <algorithm>
#include <numeric>
#include <queue>
#include <ranges>
#include <set>
#include <tuple>
#include <utility>

#include "absl/container/flat_hash_map.h"

namespace tilewright {
namespace {

constexpr size_t kMaxExactNodes = 20;
// Wide graphs have too many sets of nodes to visit them all.
constexpr size_t kMaxExactStates = 1 << 16;

using Order = std::vector<int>;

std::vector<int> Earlier(const ScheduleNode& node) {
  std::vector<int> all = node.reads;
  all.insert(all.end(), node.after.begin(), node.after.end());
  return all;
}

// Searches the sets of nodes that have run, least peak first. It gives nothing
// if there are too many.
Order Exact(const ScheduleProblem& problem) {
  const int count = static_cast<int>(problem.size());
  std::vector<uint32_t> needs(count);
  std::vector<uint32_t> readers(count);
  for (int i = 0; i < count; ++i) {
    for (const int other : Earlier(problem[i])) needs[i] |= 1U << other;
    for (const int other : problem[i].reads) readers[other] |= 1U << i;
  }
  const uint32_t all = (1U << count) - 1;
  // The peak so far, the nodes left, and the last node.
  using State = std::tuple<int64_t, uint32_t, int>;
  std::priority_queue<State, std::vector<State>, std::greater<>> pending;
  absl::flat_hash_map<uint32_t, int> last_of;
  pending.emplace(0, all, -1);
  while (!last_of.contains(0)) {
    if (last_of.size() > kMaxExactStates) return {};
    const auto [peak, left, last] = pending.top();
    pending.pop();
    if (!last_of.emplace(left, last).second) continue;
    int64_t live = 0;
    for (int i = 0; i < count; ++i) {
      if ((left >> i & 1) == 0 && (readers[i] & left) != 0)
        live += problem[i].bytes;
    }
    for (int i = 0; i < count; ++i) {
      if ((left >> i & 1) != 0 && (needs[i] & left) == 0)
        pending.emplace(std::max(peak, live + problem[i].bytes), left ^ 1U << i,
                        i);
    }
  }
  Order order;
  for (uint32_t left = 0; left != all; left |= 1U << order.back())
    order.push_back(last_of[left]);
  std::ranges::reverse(order);
  return order;
}

// Finishes each result before it starts on the next, and of a node's operands,
// first the one that needs most room for its size.
Order DepthFirst(const ScheduleProblem& problem) {
  std::vector<int64_t> need(problem.size());
  std::vector<std::vector<int>> earlier(problem.size());
  std::vector<bool> is_needed(problem.size());
  for (size_t i = 0; i < problem.size(); ++i) {
    earlier[i] = Earlier(problem[i]);
    std::ranges::sort(earlier[i], {}, [&](int other) {
      return std::pair(problem[other].bytes - need[other], other);
    });
    int64_t held = 0;
    for (const int other : earlier[i]) {
      need[i] = std::max(need[i], held + need[other]);
      held += problem[other].bytes;
      is_needed[other] = true;
    }
    need[i] = std::max(need[i], held + problem[i].bytes);
  }
  Order order;
  std::vector<bool> seen(problem.size());
  std::vector<std::pair<int, size_t>> path;
  for (int last = 0; last < std::ssize(problem); ++last) {
    if (!is_needed[last]) path.emplace_back(last, 0);
    while (!path.empty()) {
      auto& [node, next] = path.back();
      if (next == earlier[node].size()) {
        order.push_back(node);
        path.pop_back();
      } else if (const int other = earlier[node][next++]; !seen[other]) {
        seen[other] = true;
        path.emplace_back(other, 0);
      }
    }
  }
  return order;
}

// Follows `order`, but runs at once any node that frees more than it takes.
Order Eager(const ScheduleProblem& problem, const Order& order) {
  const size_t count = problem.size();
  std::vector<std::vector<int>> later(count);
  std::vector<std::set<int>> readers(count);
  std::vector<int> waits(count);
  for (int i = 0; i < std::ssize(problem); ++i) {
    for (const int other : Earlier(problem[i]))
      later[other].push_back(i), ++waits[i];
    for (const int other : problem[i].reads) readers[other].insert(i);
  }
  Order result;
  std::vector<bool> done(count);
  std::set<int> freeing;
  auto consider = [&](int node) {
    int64_t freed = 0;
    for (const int other : problem[node].reads)
      freed += readers[other].size() == 1 ? problem[other].bytes : 0;
    if (waits[node] == 0 && freed > problem[node].bytes) freeing.insert(node);
  };
  auto run = [&](int node) {
    done[node] = true;
    result.push_back(node);
    for (const int other : problem[node].reads) {
      readers[other].erase(node);
      if (readers[other].size() == 1) consider(*readers[other].begin());
    }
    for (const int other : later[node]) {
      if (--waits[other] == 0) consider(other);
    }
  };
  for (const int next : order) {
    if (!done[next]) run(next);
    while (!freeing.empty()) run(freeing.extract(freeing.begin()).value());
  }
  return result;
}

}  // namespace

int64_t PeakOf(const ScheduleProblem& problem, const Order& order) {
  std::vector<int> readers(problem.size());
  for (const ScheduleNode& node : problem) {
    for (const int other : node.reads) ++readers[other];
  }
  int64_t live = 0;
  int64_t peak = 0;
  for (const int node : order) {
    peak = std::max(peak, live += problem[node].bytes);
    if (readers[node] == 0) live -= problem[node].bytes;
    for (const int other : problem[node].reads) {
      if (--readers[other] == 0) live -= problem[other].bytes;
    }
  }
  return peak;
}

Order Schedule(const ScheduleProblem& problem) {
  Order best(problem.size());
  std::iota(best.begin(), best.end(), 0);
  int64_t to_beat = PeakOf(problem, best);
  if (const Order exact =
          problem.size() <= kMaxExactNodes ? Exact(problem) : Order();
      !exact.empty()) {
    return PeakOf(problem, exact) < to_beat ? exact : best;
  }
  // The given order keeps neighbouring layers together, which plans gain from.
  to_beat -= to_beat / 32;
  for (const Order& order :
       {Eager(problem, best), Eager(problem, DepthFirst(problem))}) {
    const int64_t peak = PeakOf(problem, order);
    if (peak < to_beat) std::tie(best, to_beat) = std::pair(order, peak);
  }
  return best;
}

}  // namespace tilewright
