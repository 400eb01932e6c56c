// One compiled program on the devices of all replicas. Under MPI, each process
// holds an equal run of them, and all must Run and ReadEach together.

#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "absl/functional/function_ref.h"
#include "backend/device.h"
#include "runtime/replicas/hosts.h"

namespace tilewright {

class ReplicaSet {
 public:
  using Tensors = std::vector<Tensor>;

  // It costs nothing for each replica until Load.
  ReplicaSet(std::unique_ptr<Device> device, int64_t replicas, Hosts& hosts);

  absl::Status Load();

  // Takes and gives a list for each replica. If any fails, the state of all is
  // as it was.
  absl::StatusOr<std::vector<Tensors>> Run(absl::Span<const Tensors> inputs);
  void Undo();

  absl::Status Write(int64_t index,
                     absl::FunctionRef<Tensor(int64_t replica)> value);
  // For state that is the same on every replica.
  absl::StatusOr<Tensor> ReadOne(int64_t index);
  absl::StatusOr<Tensors> ReadEach(int64_t index);

  // Of one replica, but for its counts of chips and replicas.
  Profile profile() const;

 private:
  int64_t local() const { return replicas_ / hosts_->size(); }
  int64_t first() const { return local() * hosts_->rank(); }

  std::vector<absl::StatusOr<Tensors>> RunLocal(
      absl::Span<const Tensors> inputs);
  // From the lists of this process's replicas, those of all.
  absl::StatusOr<std::vector<Tensors>> Share(
      std::string_view purpose, std::vector<absl::StatusOr<Tensors>> own) const;

  std::vector<std::unique_ptr<Device>> devices_;
  int64_t replicas_;
  Hosts* hosts_;
};

}  // namespace tilewright
