#include "backend/package.h"

namespace tilewright {

Profile ChipProgram::ProfileOf(absl::Span<const int64_t> step_runs) const {
  Profile profile = profiler.ProfileOf(step_runs);
  profile.set_from_cache(from_cache);
  profile.mutable_warnings()->Assign(warnings.begin(), warnings.end());
  if (!cache_warning.empty()) profile.add_warnings(cache_warning);
  profile.mutable_decisions()->Assign(decisions.begin(), decisions.end());
  if (step_runs.empty())
    profile.mutable_warnings()->Add(assumptions.begin(), assumptions.end());
  for (const PlanRecord& record : plans) {
    Profile::Plan& plan = *profile.add_plans();
    plan.set_name(record.name);
    plan.set_plan(record.text);
    plan.set_estimated_cycles(record.estimated_cycles);
    plan.set_cycles(profiler.CyclesOf(record.first_step, record.end_step));
    plan.set_temporary_bytes(record.temporary_bytes);
  }
  return profile;
}

}  // namespace tilewright
