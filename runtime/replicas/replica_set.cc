#include "runtime/replicas/replica_set.h"

#include <algorithm>
#include <exception>
#include <new>
#include <thread>
#include <utility>

#include "backend/timing/energy.h"
#include "runtime/replicas/switchboard.h"
#include "support/interrupt.h"

namespace tilewright {

ReplicaSet::ReplicaSet(std::unique_ptr<Device> device, int64_t replicas,
                       Hosts& hosts)
    : replicas_(replicas), hosts_(&hosts) {
  devices_.push_back(std::move(device));
}

absl::Status ReplicaSet::Load() {
  while (std::ssize(devices_) < local())
    devices_.push_back(devices_[0]->Replicate());
  for (const auto& device : devices_) ABSL_RETURN_IF_ERROR(device->Load());
  return absl::OkStatus();
}

std::vector<absl::StatusOr<ReplicaSet::Tensors>> ReplicaSet::RunLocal(
    absl::Span<const Tensors> inputs) {
  Switchboard board(*hosts_, local());
  std::vector<absl::StatusOr<Tensors>> results(
      local(), absl::ResourceExhaustedError("the host is out of memory"));
  auto run = [&, flag = InterruptScope::Current()](int64_t i) {
    const InterruptScope scope(flag);
    try {
      results[i] = devices_[i]->Run(inputs[first() + i], &board.fabric(i));
      if (!results[i].ok()) board.Abort();
    } catch (const std::bad_alloc&) {
      devices_[i]->Undo();
      board.Abort();
    }
  };
  std::vector<std::jthread> threads;
  try {
    for (int64_t i = 1; i < local(); ++i) threads.emplace_back(run, i);
    run(0);
  } catch (const std::exception& error) {
    results[0] = absl::ResourceExhaustedError(absl::StrCat(
        "the host cannot start a thread for each replica: ", error.what()));
    board.Abort();
  }
  threads.clear();
  return results;
}

absl::StatusOr<std::vector<ReplicaSet::Tensors>> ReplicaSet::Run(
    absl::Span<const Tensors> inputs) {
  const std::vector<absl::StatusOr<Tensors>> results = RunLocal(inputs);
  absl::StatusOr<std::vector<Tensors>> all = Share("ending a step", results);
  for (int64_t i = 0; i < local(); ++i) {
    // Those that failed have undone their own.
    if (!all.ok() && results[i].ok()) devices_[i]->Undo();
  }
  return all;
}

absl::StatusOr<std::vector<ReplicaSet::Tensors>> ReplicaSet::Share(
    std::string_view purpose, std::vector<absl::StatusOr<Tensors>> own) const {
  absl::Status status;
  std::vector<Tensors> lists;
  for (int64_t i = 0; i < local(); ++i) {
    const absl::Status& error = own[i].status();
    if (error.ok()) {
      lists.push_back(*std::move(own[i]));
    } else if (status.ok() || absl::IsAborted(status)) {
      status = replicas_ == 1
                   ? error
                   : InContext(error, absl::StrCat("replica ", first() + i));
    }
  }
  if (hosts_->size() == 1) {
    ABSL_RETURN_IF_ERROR(status);
    return lists;
  }
  std::string bytes;
  for (const Tensors& list : lists) {
    for (const Tensor& tensor : list) bytes += tensor.bytes();
  }
  const size_t size = bytes.size();
  absl::StatusOr<std::string> brought = std::move(bytes);
  if (!status.ok()) brought = status;
  ABSL_ASSIGN_OR_RETURN(const std::vector<std::string> heard,
                        hosts_->Meet(purpose, brought));
  std::vector<Tensors> all;
  for (std::string_view rest : heard) {
    if (rest.size() != size) return Invalid("the ranks run different programs");
    for (const Tensors& like : lists) {
      Tensors& list = all.emplace_back();
      for (const Tensor& tensor : like) {
        const size_t length = tensor.bytes().size();
        list.push_back(
            Tensor::FromBytes(tensor.type(), rest.substr(0, length)));
        rest.remove_prefix(length);
      }
    }
  }
  return all;
}

void ReplicaSet::Undo() {
  for (const auto& device : devices_) device->Undo();
}

absl::Status ReplicaSet::Write(
    int64_t index, absl::FunctionRef<Tensor(int64_t replica)> value) {
  for (int64_t i = 0; i < local(); ++i)
    ABSL_RETURN_IF_ERROR(devices_[i]->WriteState(index, value(first() + i)));
  return absl::OkStatus();
}

absl::StatusOr<Tensor> ReplicaSet::ReadOne(int64_t index) {
  return devices_[0]->ReadState(index);
}

absl::StatusOr<ReplicaSet::Tensors> ReplicaSet::ReadEach(int64_t index) {
  std::vector<absl::StatusOr<Tensors>> own;
  for (const auto& device : devices_) {
    ABSL_ASSIGN_OR_RETURN(const Tensor value, device->ReadState(index));
    own.emplace_back(Tensors{value});
  }
  ABSL_ASSIGN_OR_RETURN(const std::vector<Tensors> all,
                        Share("gathering sharded state", std::move(own)));
  Tensors each;
  for (const Tensors& list : all) each.push_back(list[0]);
  return each;
}

Profile ReplicaSet::profile() const {
  Profile profile = devices_[0]->profile();
  profile.set_chips(std::max<int64_t>(profile.chips(), 1) * replicas_);
  profile.set_replicas(replicas_);
  MultiplyEnergy(replicas_, profile);
  SettleEnergy(profile);
  return profile;
}

}  // namespace tilewright
