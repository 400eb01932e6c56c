// The profile of a model that has several programs: one for each segment,
// or for each chip of a pipeline.

#pragma once

#include "absl/types/span.h"
#include "backend/profile.pb.h"

namespace tilewright {

// Cycles and layers add up, and the memory is that of the one that needs most.
// It leaves out the throughput.
Profile JoinChips(absl::Span<const Profile> parts);

// The same for segments, which run one after another, each with the chip to
// itself. It also says what that leaves untimed.
Profile JoinProfiles(absl::Span<const Profile> segments);

// Puts them in the order of Profile::what_if.
void RankWhatIfs(google::protobuf::RepeatedPtrField<Profile::WhatIf>& changes);

}  // namespace tilewright
