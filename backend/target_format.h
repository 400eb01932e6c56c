// The target file's format: its versions, and the names of its fields.

#pragma once

#include <array>
#include <string>
#include <vector>

#include "backend/target.pb.h"
#include "support/status.h"

namespace tilewright {

inline constexpr int64_t kTargetVersion = 4;
// By version, the number of the last field of each older one.
inline constexpr std::array<int, kTargetVersion> kLastTargetFields = {
    0, Target::kCopyCodeBytesFieldNumber,
    Target::kLinkLatencySecondsFieldNumber,
    Target::kExchangeEfficiencyFieldNumber};

// All that WithField takes, such as "tiles" and "network.hop_cycles".
std::vector<std::string> TargetFields();

inline absl::Status CheckTargetVersion(const Target& target) {
  if (target.format_version() <= kTargetVersion) return absl::OkStatus();
  return Invalid("format_version is ", target.format_version(),
                 ", but this release reads up to ", kTargetVersion);
}

}  // namespace tilewright
