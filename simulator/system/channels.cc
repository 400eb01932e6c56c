#include "simulator/system/channels.h"

#include <algorithm>

namespace tilewright {

void Channels::Put(Channel channel, absl::Span<const std::byte> message) {
  const std::scoped_lock lock(mutex_);
  queues_[channel].emplace_back(message.begin(), message.end());
  changed_.notify_all();
}

absl::Status Channels::Get(Channel channel, absl::Span<std::byte> message) {
  std::unique_lock lock(mutex_);
  auto& queue = queues_[channel];
  const auto waiting = awaited_.insert(channel);
  changed_.wait(lock,
                [&] { return !failure_.ok() || !queue.empty() || IsStuck(); });
  awaited_.erase(waiting);
  ABSL_RETURN_IF_ERROR(failure_);
  if (queue.empty() || queue.front().size() != message.size())
    return Invalid("no stage sends the message that it waits for");
  std::ranges::copy(queue.front(), message.begin());
  queue.pop_front();
  return absl::OkStatus();
}

void Channels::End(const absl::Status& status) {
  const std::scoped_lock lock(mutex_);
  --running_;
  failure_.Update(status);
  changed_.notify_all();
}

bool Channels::IsStuck() {
  return awaited_.size() == running_ &&
         std::ranges::all_of(awaited_, [&](Channel channel) {
           return queues_[channel].empty();
         });
}

}  // namespace tilewright
