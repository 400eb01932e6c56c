#include "backend/program/program.h"

#include <algorithm>

#include "absl/container/flat_hash_set.h"

namespace tilewright {
namespace {

void Append(const std::vector<BufferId>& more, std::vector<BufferId>& found) {
  found.insert(found.end(), more.begin(), more.end());
}

// An alias stands for the buffers that it lies in.
void AddStorage(const Program& program, BufferId id,
                std::vector<BufferId>& found) {
  const Buffer& buffer = program.buffers[id];
  if (buffer.kind == BufferKind::kAlias) {
    Append(program.BuffersOf(buffer.alias), found);
  } else {
    found.push_back(id);
  }
}

}  // namespace

absl::StatusOr<Dims> ViewShape(const op::Unfold& view, const Dims& operand) {
  if (view.axis < 0 || view.axis >= std::ssize(operand) ||
      std::min({view.taps, view.stride, view.dilation}) < 1 ||
      view.taps - 1 > (operand[view.axis] - 1) / view.dilation) {
    return Invalid("the windows of an unfold don't fit ", ToString(operand));
  }
  Dims shape = Join({operand, {view.taps}});
  shape[view.axis] =
      (operand[view.axis] - 1 - (view.taps - 1) * view.dilation) / view.stride +
      1;
  return shape;
}

void Buffer::ShrinkAddresses() {
  if (addresses.size() > 1 &&
      std::ranges::adjacent_find(addresses, std::not_equal_to()) ==
          addresses.end())
    addresses = std::vector{addresses[0]};
}

std::vector<BufferId> Program::BuffersOf(SourceId source) const {
  std::vector<BufferId> found;
  absl::flat_hash_set<SourceId> seen;
  for (std::vector<SourceId> pending = {source}; !pending.empty();) {
    const Source& next = sources[pending.back()];
    pending.pop_back();
    if (const auto* buffer = std::get_if<BufferId>(&next.how)) {
      found.push_back(*buffer);
    }
    for (const SourceId operand : next.operands) {
      if (seen.insert(operand).second) pending.push_back(operand);
    }
  }
  return found;
}

std::vector<BufferId> Program::ReadsOf(const Step& step) const {
  std::vector<BufferId> found;
  for (const Exchange& exchange : step.exchanges)
    Append(BuffersOf(exchange.from), found);
  if (step.compute) {
    for (const BufferId id : step.compute->inputs) AddStorage(*this, id, found);
  }
  if (step.jump && step.jump->unless.valid())
    AddStorage(*this, step.jump->unless, found);
  if (step.stream) {
    if (step.stream->index.valid())
      AddStorage(*this, step.stream->index, found);
    found.push_back(step.stream->slots);
  }
  if (step.streams_slices()) Append(BuffersOf(step.stream->source), found);
  if (step.pick) {
    AddStorage(*this, step.pick->index, found);
    Append(step.pick->candidates, found);
  }
  return found;
}

std::vector<BufferId> Program::WritesOf(const Step& step) const {
  std::vector<BufferId> found;
  for (const Exchange& exchange : step.exchanges) {
    found.push_back(exchange.to);
    if (step.stream && exchange.to == step.stream->window)
      found.push_back(step.stream->slots);
  }
  if (step.compute) {
    for (const BufferId id : step.compute->outputs)
      AddStorage(*this, id, found);
  }
  if (step.pick) found.push_back(step.pick->window);
  return found;
}

std::vector<BufferId> Program::BuffersOf(const Step& step) const {
  std::vector<BufferId> found = ReadsOf(step);
  Append(WritesOf(step), found);
  return found;
}

bool Program::carries_over() const {
  return !state.empty() ||
         std::ranges::any_of(initial_values, &Parameter::is_cache,
                             &InitialValue::value);
}

bool Program::Lands(const Step& step) const {
  return std::ranges::any_of(step.exchanges, [&](const Exchange& exchange) {
    return buffers[exchange.to].on_tiles();
  });
}

}  // namespace tilewright
