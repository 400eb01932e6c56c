#include "backend/program/program.h"

#include "absl/container/flat_hash_set.h"

namespace tilewright {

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

std::vector<BufferId> Program::BuffersOf(const Step& step) const {
  std::vector<BufferId> found;
  auto add_source = [&](SourceId source) {
    for (const BufferId id : BuffersOf(source)) found.push_back(id);
  };
  auto add = [&](BufferId id) {
    if (buffers[id].kind == BufferKind::kAlias) {
      add_source(buffers[id].alias);
    } else {
      found.push_back(id);
    }
  };
  for (const auto& [from, to] : step.exchanges) {
    add_source(from);
    add(to);
  }
  if (step.compute) {
    for (const BufferId id : step.compute->inputs) add(id);
    for (const BufferId id : step.compute->outputs) add(id);
  }
  if (step.jump && step.jump->unless.valid()) add(step.jump->unless);
  if (step.stream) add(step.stream->index);
  return found;
}

}  // namespace tilewright
