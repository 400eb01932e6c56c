#include "simulator/chip/work.h"

#include <algorithm>
#include <functional>
#include <tuple>

#include "absl/algorithm/container.h"
#include "absl/container/flat_hash_map.h"

namespace tilewright {
namespace {

absl::Status CheckNoHazard(const Program& program, const Step& step) {
  const std::vector<BufferId> written = program.WritesOf(step);
  for (const Exchange& exchange : step.exchanges) {
    for (const BufferId id : program.BuffersOf(exchange.from)) {
      if (absl::c_linear_search(written, id)) {
        return Invalid("the step both sends and writes buffer ", id);
      }
    }
  }
  return absl::OkStatus();
}

class Preparer {
 public:
  Preparer(const Program& program, const Patterns& patterns,
           const Memory& memory, ProgramWork& work)
      : program_(program), patterns_(patterns), memory_(memory), work_(work) {}

  absl::Status AddStep(const Step& step) {
    ABSL_RETURN_IF_ERROR(CheckNoHazard(program_, step));
    StepWork& work = work_.steps.emplace_back(program_.all_tiles());
    auto cover = [&](const TileMap& map) {
      work.begin = std::min(work.begin, map.begin());
      work.end = std::max(work.end, map.end());
    };
    for (const Exchange& exchange : step.exchanges) {
      const auto [from, to] = exchange;
      work.inflows.push_back(
          {DeliveryOf(exchange), &patterns_.MapOf(to), program_.BuffersOf(from),
           to, memory_.KeepingOf(to), step.link && step.link->sent == to});
      cover(patterns_.MapOf(to));
    }
    if (!step.compute) return absl::OkStatus();
    for (const BufferId id : step.compute->inputs) {
      Access& access = work.inputs.emplace_back(AccessTo(id));
      const auto inflow = std::ranges::find(work.inflows, id, &Inflow::to);
      if (inflow != work.inflows.end())
        access.inflow = static_cast<int>(inflow - work.inflows.begin());
    }
    for (const BufferId id : step.compute->outputs)
      work.outputs.push_back(AccessTo(id));
    cover(*work.outputs[0].map);
    return absl::OkStatus();
  }

  Access AccessTo(BufferId id) {
    const Buffer& buffer = program_.buffers[id];
    const bool is_alias = buffer.kind == BufferKind::kAlias;
    const Sites*& sites =
        sites_[KeyOf(is_alias ? buffer.alias : SourceId(), id)];
    if (sites == nullptr) {
      Sites* added = &work_.sites.emplace_back();
      jobs_.emplace_back(
          [this, id, added] { return FindSites(program_, id, *added); });
      sites = added;
    }
    return {
        sites, &patterns_.MapOf(id), id,
        is_alias ? program_.BuffersOf(buffer.alias) : std::vector<BufferId>(),
        buffer.layout.replicas.size() > 1 &&
            memory_.KeepingOf(id) != Placement::Keeping::kOwn};
  }

  // Fills in the deliveries and the sites that were asked for.
  absl::Status Expand(ThreadPool& pool) {
    std::vector<absl::Status> results(jobs_.size());
    pool.For(std::ssize(jobs_), [&](int64_t i) { results[i] = jobs_[i](); });
    jobs_.clear();
    for (const absl::Status& status : results) ABSL_RETURN_IF_ERROR(status);
    return absl::OkStatus();
  }

 private:
  using Key = std::tuple<int, int, SourceId>;

  // A pattern doesn't say which parts of a concat are one buffer, so a source
  // of several shares nothing.
  Key KeyOf(SourceId source, BufferId buffer) const {
    if (!source.valid()) return {patterns_.of_buffer[buffer], -1, SourceId()};
    return {patterns_.of_buffer[buffer], patterns_.of_source[source],
            program_.BuffersOf(source).size() > 1 ? source : SourceId()};
  }

  const Delivery* DeliveryOf(const Exchange& exchange) {
    const Delivery*& delivery = deliveries_[KeyOf(exchange.from, exchange.to)];
    if (delivery != nullptr) return delivery;
    Delivery* added = &work_.deliveries.emplace_back();
    jobs_.emplace_back([this, exchange, added] {
      *added = PlanDelivery(program_, exchange, patterns_.MapOf(exchange.to));
      return absl::OkStatus();
    });
    return delivery = added;
  }

  const Program& program_;
  const Patterns& patterns_;
  const Memory& memory_;
  ProgramWork& work_;
  absl::flat_hash_map<Key, const Delivery*> deliveries_;
  absl::flat_hash_map<Key, const Sites*> sites_;
  std::vector<std::function<absl::Status()>> jobs_;
};

}  // namespace

absl::Status PrepareSteps(const Program& program, const Patterns& patterns,
                          const Memory& memory, ThreadPool& pool,
                          ProgramWork& work) {
  Preparer preparer(program, patterns, memory, work);
  work.steps.reserve(program.steps.size());
  std::vector<std::pair<Access, const std::byte**>> scalars;
  for (const Step& step : program.steps) {
    const size_t at = work.steps.size();
    if (const absl::Status status = preparer.AddStep(step); !status.ok())
      return InContext(status, absl::StrCat("step ", at));
    if (step.jump && step.jump->unless.valid())
      scalars.emplace_back(preparer.AccessTo(step.jump->unless),
                           &work.steps[at].condition);
    if (step.stream && step.stream->index.valid())
      scalars.emplace_back(preparer.AccessTo(step.stream->index),
                           &work.steps[at].slot);
    if (step.pick)
      scalars.emplace_back(preparer.AccessTo(step.pick->index),
                           &work.steps[at].slot);
  }
  ABSL_RETURN_IF_ERROR(preparer.Expand(pool));
  for (const auto& [access, byte] : scalars) {
    int64_t tile = access.map->begin();
    while (!(*access.map)[tile].is_held()) ++tile;
    *byte = access.On(tile, memory).data;
  }
  return absl::OkStatus();
}

}  // namespace tilewright
