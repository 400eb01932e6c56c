// The processes that share the replicas: this one alone, or all that mpirun
// started. No call waits for a process that has ended or is doing something
// else; it gives an error instead.

#pragma once

#include <cstdint>
#include <deque>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "runtime/replicas/mpi.h"
#include "support/status.h"

namespace tilewright {

class Hosts {
 public:
  // Null is this process alone.
  explicit Hosts(std::unique_ptr<Mpi> mpi = nullptr);

  // Those of this process. The first call under mpirun starts MPI.
  static absl::StatusOr<Hosts*> Join();

  int rank() const { return mpi_ ? mpi_->rank() : 0; }
  int size() const { return mpi_ ? mpi_->size() : 1; }

  // Waits for every process to call this with the same `purpose`, such as
  // "taking a step". Gives each one's bytes or, if any brought an error, the
  // same error to all. One that is Aborted yields to the one that caused it.
  absl::StatusOr<std::vector<std::string>> Meet(
      std::string_view purpose, const absl::StatusOr<std::string>& own);

  // Sends message i to process i, and gives what each sent here. Threads may do
  // so at once on different channels, between two meetings. It is Aborted if a
  // process has gone on to the next meeting, or once `gives_up` says so.
  absl::StatusOr<std::vector<std::string>> Exchange(
      int64_t channel, std::vector<std::string> messages,
      absl::FunctionRef<bool()> gives_up);

 private:
  struct Letter {
    int64_t channel;
    std::string bytes;
  };

  void Post(int to, int64_t channel, std::string bytes);
  // Takes in letters until `is_over`, which runs under the lock.
  void Await(absl::FunctionRef<bool()> is_over);
  void AwaitSends();
  // The next letter of a meeting, or Aborted.
  absl::StatusOr<std::string> Attendance(int from);
  // Tells the others that this process is ending, and waits for them to end.
  void Leave();

  std::unique_ptr<Mpi> mpi_;
  std::mutex mutex_;
  std::vector<std::deque<Letter>> inboxes_;  // By sender, in the order sent.
};

}  // namespace tilewright
