#include "runtime/compiled.h"

#include "absl/algorithm/container.h"
#include "support/suggestion.h"
#include "support/text.h"

namespace tilewright {

Profile Compiled::ProfileOf(absl::Span<const int64_t> step_runs) const {
  Profile profile = profiler.ProfileOf(step_runs);
  profile.set_from_cache(from_cache);
  profile.mutable_warnings()->Assign(lowered.warnings.begin(),
                                     lowered.warnings.end());
  if (!cache_warning.empty()) profile.add_warnings(cache_warning);
  profile.mutable_decisions()->Assign(decisions.begin(), decisions.end());
  if (step_runs.empty())
    profile.mutable_warnings()->Add(assumptions.begin(), assumptions.end());
  for (const PlanRecord& record : lowered.plans) {
    Profile::Plan& plan = *profile.add_plans();
    plan.set_name(record.name);
    plan.set_plan(record.text);
    plan.set_estimated_cycles(record.estimated_cycles);
    plan.set_cycles(profiler.CyclesOf(record.first_step, record.end_step));
    plan.set_temporary_bytes(record.temporary_bytes);
  }
  return profile;
}

absl::Status CheckPins(const PlanOptions& options, const Profile& profile) {
  if (options.pinned.empty() || profile.tiles() == 0) return absl::OkStatus();
  std::vector<std::string> names;
  for (const Profile::Plan& plan : profile.plans())
    names.push_back(plan.name());
  for (const auto& [name, text] : options.pinned) {
    if (absl::c_linear_search(names, name)) continue;
    return Invalid("a plan is pinned for ", Quoted(name),
                   ", but no conv or matmul has that name",
                   Suggestion(name, names));
  }
  return absl::OkStatus();
}

}  // namespace tilewright
