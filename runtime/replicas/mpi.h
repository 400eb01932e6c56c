// Messages between the processes of an MPI job. Open MPI is loaded at run time,
// and a failure inside it ends the job.

#pragma once

#include <list>
#include <map>
#include <memory>
#include <optional>
#include <string>

#include "runtime/replicas/open_mpi_abi.h"
#include "support/status.h"

namespace tilewright {

// One call at a time, from any thread.
class Mpi {
 public:
  struct Message {
    int from;
    std::string bytes;
  };

  // Initialises MPI, and waits for the other processes. Call it only once.
  static absl::StatusOr<std::unique_ptr<Mpi>> Start();
  // Waits for the others too.
  void Finalize() const { api_.Finalize(); }

  int rank() const { return rank_; }
  int size() const { return size_; }

  // Doesn't wait. Messages to one process arrive in order.
  void Send(int to, std::string bytes);
  // Makes progress on pending sends, and returns whether all have finished.
  bool Flush();
  // A message, if one has come.
  std::optional<Message> Poll();

 private:
  struct Api {
    using Comm = open_mpi::Comm;
    using Datatype = open_mpi::Datatype;
    using Request = open_mpi::Request;
    using StatusPointer = open_mpi::StatusPointer;
#define TW_MEMBER(name, ...) int (*name)(__VA_ARGS__) = nullptr;
    TW_MPI_FUNCTIONS(TW_MEMBER)
#undef TW_MEMBER
    Comm world = nullptr;
    Datatype byte = nullptr;
  };
  struct Sending {
    std::string bytes;
    std::list<open_mpi::Request> pieces;
  };

  Api api_;
  int rank_ = 0;
  int size_ = 1;
  std::list<Sending> sending_;
  std::map<int, std::string> arriving_;  // The pieces so far, by sender.
};

}  // namespace tilewright
