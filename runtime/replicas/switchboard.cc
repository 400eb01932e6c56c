#include "runtime/replicas/switchboard.h"

#include <cstring>
#include <new>
#include <string>
#include <utility>

namespace tilewright {
namespace {

absl::Status Aborted() {
  return absl::AbortedError("another replica has failed");
}

absl::Status Mismatch() {
  return Invalid("the replicas run different programs");
}

}  // namespace

Switchboard::Switchboard(Hosts& hosts, int64_t local) : hosts_(hosts) {
  for (int64_t i = 0; i < local; ++i) ports_.emplace_back(*this, i);
}

void Switchboard::Abort() {
  const std::scoped_lock lock(mutex_);
  is_aborted_ = true;
  changed_.notify_all();
}

absl::Status Switchboard::Connect(int64_t stage, int64_t replica, Call call) {
  std::unique_lock lock(mutex_);
  if (is_aborted_) return Aborted();
  Round& round = rounds_[stage];
  round.calls.resize(ports_.size());
  round.calls[replica] = call;
  if (++round.waiting < std::ssize(ports_)) {
    const int64_t number = round.number;
    // A caller's bytes must last for as long as they are being moved.
    changed_.wait(lock, [&] {
      return round.number != number || (is_aborted_ && !round.is_moving);
    });
    return round.number != number ? absl::OkStatus() : Aborted();
  }
  round.is_moving = true;
  lock.unlock();
  absl::Status status;
  try {
    status = Move(stage, round.calls);
  } catch (const std::bad_alloc&) {
    status = absl::ResourceExhaustedError("the host is out of memory");
  }
  lock.lock();
  round.is_moving = false;
  round.waiting = 0;
  if (status.ok()) {
    ++round.number;
  } else {
    is_aborted_ = true;
  }
  changed_.notify_all();
  return status;
}

absl::Status Switchboard::Move(int64_t stage, absl::Span<const Call> calls) {
  const size_t local = calls.size();
  const size_t hosts = hosts_.size();
  const size_t own = hosts_.rank();
  const size_t slice = calls[0].sent.size() / (local * hosts);
  // What one replica has for, or gets from, all those of one process.
  const size_t block = slice * local;
  for (const Call& call : calls) {
    if (call.sent.size() != block * hosts ||
        call.received.size() != block * hosts)
      return Mismatch();
  }
  std::vector<std::string> messages(hosts);
  for (size_t host = 0; host < hosts; ++host) {
    if (host == own) continue;
    for (const Call& call : calls) {
      messages[host].append(
          reinterpret_cast<const char*>(call.sent.data() + host * block),
          block);
    }
  }
  ABSL_ASSIGN_OR_RETURN(messages,
                        hosts_.Exchange(stage, std::move(messages),
                                        [&] { return is_aborted_.load(); }));
  for (size_t host = 0; host < hosts; ++host) {
    if (host != own && messages[host].size() != block * local)
      return Mismatch();
    for (size_t from = 0; from < local; ++from) {
      const std::byte* source =
          host == own
              ? calls[from].sent.data() + own * block
              : reinterpret_cast<const std::byte*>(messages[host].data()) +
                    from * block;
      for (size_t to = 0; to < local; ++to) {
        std::memcpy(calls[to].received.data() + host * block + from * slice,
                    source + to * slice, slice);
      }
    }
  }
  return absl::OkStatus();
}

}  // namespace tilewright
