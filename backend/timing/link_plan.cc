#include "backend/timing/link_plan.h"

#include <algorithm>

#include "backend/fabric.h"
#include "backend/machine/machine_model.h"

namespace tilewright {
namespace {

int64_t CountShards(absl::Span<const Program* const> programs) {
  int64_t shards = 1;
  for (const Program* program : programs) {
    if (program != nullptr) shards = program->shards;
  }
  return shards;
}

// The last round of a collective spans all replicas.
int64_t CountReplicas(absl::Span<const Program* const> programs) {
  int64_t replicas = CountShards(programs);
  for (const Program* program : programs) {
    if (program == nullptr) continue;
    for (const Step& step : program->steps) {
      if (!step.link || !step.link->is_all_to_all()) continue;
      replicas = std::max(
          replicas, step.link->stride *
                        program->buffers[step.link->received].type.shape[0]);
    }
  }
  return std::min(replicas, kMaxChips / std::ssize(programs));
}

}  // namespace

LinkPlan::LinkPlan(const Target& target,
                   absl::Span<const Program* const> programs)
    : target_(target),
      programs_(programs.begin(), programs.end()),
      shards_(CountShards(programs)),
      replicas_(CountReplicas(programs)),
      topology_(target, replicas_ * std::ssize(programs)) {
  for (int64_t stage = 0; stage < std::ssize(programs); ++stage) {
    if (programs[stage] == nullptr) continue;
    for (const Step& step : programs[stage]->steps) {
      if (!step.link || step.link->is_all_to_all()) continue;
      Ends& ends = channels_[step.link->channel];
      (step.link->sent.valid() ? ends.from : ends.to) = stage;
    }
  }
}

std::vector<Flow> LinkPlan::FlowsOf(Ends ends, int64_t peers, int64_t stride,
                                    bool is_multicast) const {
  auto chip = [&](int64_t replica, int64_t stage) {
    return shards_ > 1 ? stage * replicas_ + replica
                       : replica * std::ssize(programs_) + stage;
  };
  std::vector<Flow> flows;
  for (int64_t replica = 0; replica < replicas_; ++replica) {
    Flow& flow = flows.emplace_back(
        Flow{.from = chip(replica, ends.from), .is_multicast = is_multicast});
    for (int64_t i = 0; i < std::min(peers, replicas_); ++i)
      flow.to.push_back(
          chip(Peers{peers, stride}.At(i, replica) % replicas_, ends.to));
  }
  return flows;
}

Message LinkPlan::MessageOf(int64_t stage, const LinkUse& link) {
  const Program& program = *programs_[stage];
  const TensorType& type =
      program.buffers[link.received.valid() ? link.received : link.sent].type;
  Ends ends{stage, stage};
  int64_t peers = 1;
  int64_t stride = 1;
  bool is_multicast = false;
  if (link.is_all_to_all()) {
    peers = type.shape[0];
    stride = link.stride;
    is_multicast = program.buffers[link.sent].type != type;
  } else {
    ends = channels_.at(link.channel);
    const int64_t neighbour =
        stage > 0 ? stage - 1 : std::min<int64_t>(1, std::ssize(programs_) - 1);
    if (ends.from < 0) ends.from = neighbour;
    if (ends.to < 0) ends.to = neighbour;
  }
  const auto [entry, is_new] =
      loads_.try_emplace({ends.from, ends.to, peers, stride, is_multicast});
  if (is_new)
    entry->second =
        topology_.LoadOf(FlowsOf(ends, peers, stride, is_multicast));
  const LinkLoad& load = entry->second;
  const MachineModel machine(target_);
  const int64_t each = machine.LinkCycles(type.packed_bytes() / peers);
  return {&load, each, each * load.most_messages,
          machine.LinkLatency(load.hops, type.packed_bytes() / peers) +
              machine.CollectiveLatency(peers)};
}

}  // namespace tilewright
