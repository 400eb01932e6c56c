// Communication among the processes that run the replicas: this one alone, or
// all that mpirun started. A call returns an error rather than wait for a
// process that has ended or is doing something else.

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
  // A null `mpi` means that this process is alone.
  explicit Hosts(std::unique_ptr<Mpi> mpi = nullptr);

  // Returns this process's Hosts. The first call under mpirun starts MPI.
  static absl::StatusOr<Hosts*> Join();

  int rank() const { return mpi_ ? mpi_->rank() : 0; }
  int size() const { return mpi_ ? mpi_->size() : 1; }

  // A barrier and all-gather: waits for every process to call this with the
  // same `purpose`, such as "taking a step". Returns each one's bytes or, if
  // any passed an error, the same error to all, preferring its cause to an
  // Aborted.
  absl::StatusOr<std::vector<std::string>> Meet(
      std::string_view purpose, const absl::StatusOr<std::string>& own);

  // An all-to-all: sends message i to process i, and returns what each sent
  // here. Between two calls of Meet, threads may use different channels at
  // once. Returns Aborted if a process has gone on to the next Meet, or once
  // `gives_up` returns true.
  absl::StatusOr<std::vector<std::string>> Exchange(
      int64_t channel, std::vector<std::string> messages,
      absl::FunctionRef<bool()> gives_up);

 private:
  struct Letter {
    int64_t channel;
    std::string bytes;
  };

  void Post(int to, int64_t channel, std::string bytes);
  // Receives messages until `is_over`, which runs under the lock, is true.
  void Await(absl::FunctionRef<bool()> is_over);
  void AwaitSends();
  // Returns a process's next message for Meet, or Aborted.
  absl::StatusOr<std::string> Attendance(int from);
  // Tells the others that this process is ending, and waits for them to end.
  void Leave();

  std::unique_ptr<Mpi> mpi_;
  std::mutex mutex_;
  std::vector<std::deque<Letter>> inboxes_;  // By sender, in the order sent.
};

}  // namespace tilewright
