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
  const int64_t local = std::ssize(calls);
  const int64_t own = hosts_.rank();
  const Peers peers = calls[0].peers;
  const size_t slice = calls[0].received.size() / peers.count;
  if (local * hosts_.size() % (peers.count * peers.stride) != 0)
    return Mismatch();
  for (const Call& call : calls) {
    if (call.received.size() != slice * peers.count ||
        (call.sent.size() != slice && call.sent.size() != slice * peers.count))
      return Mismatch();
  }
  // Calls visit(from, to) for each slice that a process's replicas send.
  auto for_each_slice = [&](int64_t host, auto visit) {
    for (int64_t from = host * local; from < (host + 1) * local; ++from) {
      for (int64_t i = 0; i < peers.count; ++i) visit(from, peers.At(i, from));
    }
  };
  auto deliver = [&](int64_t from, int64_t to, const void* bytes) {
    std::memcpy(
        calls[to % local].received.data() + peers.PositionOf(from) * slice,
        bytes, slice);
  };

  std::vector<std::string> messages(hosts_.size());
  for_each_slice(own, [&](int64_t from, int64_t to) {
    const absl::Span<const std::byte> sent = calls[from % local].sent;
    const std::byte* bytes =
        sent.data() + (sent.size() == slice ? 0 : peers.PositionOf(to) * slice);
    if (to / local == own) return deliver(from, to, bytes);
    messages[to / local].append(reinterpret_cast<const char*>(bytes), slice);
  });
  ABSL_ASSIGN_OR_RETURN(messages,
                        hosts_.Exchange(stage, std::move(messages),
                                        [&] { return is_aborted_.load(); }));
  for (int64_t host = 0; host < hosts_.size(); ++host) {
    if (host == own) continue;
    size_t read = 0;
    for_each_slice(host, [&](int64_t from, int64_t to) {
      if (to / local != own) return;
      read += slice;
      if (read <= messages[host].size())
        deliver(from, to, messages[host].data() + read - slice);
    });
    if (read != messages[host].size()) return Mismatch();
  }
  return absl::OkStatus();
}

}  // namespace tilewright
