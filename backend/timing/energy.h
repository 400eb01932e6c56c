// A profile's energy, power and area.

#pragma once

#include "backend/machine/energy_model.h"
#include "backend/profile.pb.h"

namespace tilewright {

inline constexpr double kJoulesInPicojoule = 1e-12;

// Adds work to the parts of a profile's energy. The second is for `times` more
// of the same.
void AddEnergy(const Picojoules& more, Profile& profile);
void AddEnergy(const Profile::Energy& more, Profile& profile, double times = 1);

// For so many chips that each do the profile's work: its layers' energy too.
void MultiplyEnergy(int64_t copies, Profile& profile);

// Works out the idle energy, the totals, the power and the area of all chips.
// It must follow any change to the chips, the samples or the rate of runs.
void SettleEnergy(Profile& profile);

}  // namespace tilewright
