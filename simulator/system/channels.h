// The messages on their way between the chips of one replica, in one run.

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

struct Channel {
  int64_t number = 0;
  int64_t from_shard = 0;
  int64_t to_shard = 0;
  auto operator<=>(const Channel&) const = default;
};

class Channels {
 public:
  explicit Channels(size_t stages) : running_(stages) {}

  void Put(Channel channel, absl::Span<const std::byte> message);
  // Waits for a message, for as long as one can still come.
  absl::Status Get(Channel channel, absl::Span<std::byte> message);

  // A stage has ended. The first failure releases the stages that wait.
  void End(const absl::Status& status);
  // Once all have ended.
  const absl::Status& failure() const { return failure_; }

 private:
  bool IsStuck();

  std::mutex mutex_;
  std::condition_variable changed_;
  std::map<Channel, std::deque<std::vector<std::byte>>> queues_;
  std::multiset<Channel> awaited_;
  size_t running_;
  absl::Status failure_;
};

}  // namespace tilewright
