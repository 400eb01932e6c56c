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

  // Initialises MPI, unless another library such as mpi4py has, and waits for
  // the other processes. Call it only once. `farewell` runs when any library
  // finalises MPI, while messages can still be sent.
  static absl::StatusOr<std::unique_ptr<Mpi>> Start(void (*farewell)());
  // Waits for the others too. It does nothing if MPI is finalised already.
  void Finalize() const;
  bool is_finalized() const;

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
    using CopyCallback = open_mpi::CopyCallback;
    using DeleteCallback = open_mpi::DeleteCallback;
    using Datatype = open_mpi::Datatype;
    using Request = open_mpi::Request;
    using StatusPointer = open_mpi::StatusPointer;
#define TW_MEMBER(name, ...) int (*name)(__VA_ARGS__) = nullptr;
    TW_MPI_FUNCTIONS(TW_MEMBER)
#undef TW_MEMBER
    Comm world = nullptr;
    Comm self = nullptr;
    Datatype byte = nullptr;
  };
  struct Sending {
    std::string bytes;
    std::list<open_mpi::Request> pieces;
  };

  Api api_;
  // A copy of the world, so that no other library's messages mix with ours.
  open_mpi::Comm own_ = nullptr;
  int rank_ = 0;
  int size_ = 1;
  std::list<Sending> sending_;
  std::map<int, std::string> arriving_;  // The pieces so far, by sender.
};

}  // namespace tilewright
