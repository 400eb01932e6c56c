// Implements the all-to-alls between replicas, for one run. Each process has an
// equal share of the replicas, and each replica a thread per pipeline stage.

#pragma once

#include <atomic>
#include <condition_variable>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <map>
#include <mutex>
#include <vector>

#include "backend/fabric.h"
#include "runtime/replicas/hosts.h"

namespace tilewright {

class Switchboard {
 public:
  // `local` replicas are in this process.
  Switchboard(Hosts& hosts, int64_t local);

  // Returns the fabric of a local replica, counted from zero in this process.
  Fabric& fabric(int64_t replica) { return ports_[replica]; }

  // Makes every waiting or future call return Aborted.
  void Abort();

 private:
  struct Call {
    Peers peers;
    absl::Span<const std::byte> sent;
    absl::Span<std::byte> received;
  };

  class Port : public Fabric {
   public:
    Port(Switchboard& board, int64_t replica)
        : board_(board), replica_(replica) {}

    absl::Status AllToAll(int64_t stage, Peers peers,
                          absl::Span<const std::byte> sent,
                          absl::Span<std::byte> received) override {
      return board_.Connect(stage, replica_, {peers, sent, received});
    }
    void Abort() override { board_.Abort(); }

   private:
    Switchboard& board_;
    int64_t replica_;
  };

  // The replicas of one stage meet here. The last to come moves all the bytes.
  struct Round {
    std::vector<Call> calls;
    int64_t waiting = 0;
    int64_t number = 0;
    bool is_moving = false;
  };

  absl::Status Connect(int64_t stage, int64_t replica, Call call);
  absl::Status Move(int64_t stage, absl::Span<const Call> calls);

  Hosts& hosts_;
  std::deque<Port> ports_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::map<int64_t, Round> rounds_;  // By stage.
  std::atomic<bool> is_aborted_ = false;
};

}  // namespace tilewright
