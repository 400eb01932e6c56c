#include "backend/package.h"

#include "backend/machine/machine_model.h"
#include "backend/same_preset.h"

namespace tilewright {

namespace {

// Where a plan's fetches overlap with its vertices, only the timeline knows its
// time.
int64_t CyclesWithWaits(const Profile::ChipDetail::Steps& steps,
                        const PlanRecord& plan) {
  int64_t cycles = 0;
  for (auto at = static_cast<int>(plan.first_step); at < plan.end_step; ++at)
    cycles += steps.sync(at) + steps.host(at) + steps.exchange(at) +
              steps.compute(at);
  return cycles;
}

}  // namespace

Profile ChipProgram::ProfileOf(absl::Span<const int64_t> step_runs,
                               Seat seat) const {
  Profile profile = profiler.ProfileOf(step_runs, seat);
  profile.set_from_cache(from_cache);
  profile.set_preset(SamePreset(target));
  profile.mutable_what_if()->Assign(what_if.begin(), what_if.end());
  profile.mutable_warnings()->Assign(warnings.begin(), warnings.end());
  if (!cache_warning.empty()) profile.add_warnings(cache_warning);
  profile.mutable_decisions()->Assign(decisions.begin(), decisions.end());
  if (step_runs.empty())
    profile.mutable_warnings()->Add(assumptions.begin(), assumptions.end());
  double unconfirmed = 0;
  for (const PlanRecord& record : plans) {
    Profile::Plan& plan = *profile.add_plans();
    plan.set_name(record.name);
    plan.set_plan(record.text);
    plan.set_estimated_cycles(record.estimated_cycles);
    plan.set_cycles(
        MachineModel(target).OverlapsExchange()
            ? CyclesWithWaits(profile.details(0).steps(), record)
            : profiler.CyclesOf(record.first_step, record.end_step));
    plan.set_temporary_bytes(record.temporary_bytes);
    if (!record.is_unconfirmed || record.first_step >= record.end_step)
      continue;
    plan.set_note(
        "unconfirmed: it streams a large matrix past a thin one. Hardware has "
        "only "
        "been measured holding the large one, which took up to 4 times as "
        "long");
    unconfirmed += static_cast<double>(plan.cycles()) *
                   static_cast<double>(profile.details(0).steps().runs(
                       static_cast<int>(record.first_step)));
  }
  if (4 * unconfirmed > static_cast<double>(profile.cycles().total())) {
    profile.add_warnings(
        "over a quarter of the cycles are those of unconfirmed plans, which "
        "may "
        "be up to 4 times too fast. Their notes in `plans` say why");
  }
  return profile;
}

}  // namespace tilewright
