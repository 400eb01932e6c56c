// Adds to a profile what every form of the report shows, and no device knows.

#pragma once

#include "report/rollups.h"
#include "report/validation.h"

namespace tilewright {

inline Profile Completed(Profile profile) {
  if (profile.has_prefill()) AddRollups(*profile.mutable_prefill());
  AddRollups(profile);
  profile.set_validation(ValidationOf(profile));
  return profile;
}

}  // namespace tilewright
