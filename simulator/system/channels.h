// The messages on their way between the stages of a pipeline, in one run.

#pragma once

#include <condition_variable>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <map>
#include <mutex>
#include <set>
#include <vector>

#include "absl/types/span.h"
#include "support/status.h"

namespace tilewright {

class Channels {
 public:
  explicit Channels(size_t stages) : running_(stages) {}

  void Put(int64_t channel, absl::Span<const std::byte> message);
  // Waits for a message, for as long as one can still come.
  absl::Status Get(int64_t channel, absl::Span<std::byte> message);

  // A stage has ended. The first failure releases the stages that wait.
  void End(const absl::Status& status);
  // Once all have ended.
  const absl::Status& failure() const { return failure_; }

 private:
  bool IsStuck();

  std::mutex mutex_;
  std::condition_variable changed_;
  std::map<int64_t, std::deque<std::vector<std::byte>>> queues_;
  std::multiset<int64_t> awaited_;
  size_t running_;
  absl::Status failure_;
};

}  // namespace tilewright
