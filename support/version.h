// The release. The wheel takes its version from here.

#pragma once

namespace tilewright {

inline constexpr const char* kRelease = "0.1.0";

}  // namespace tilewright
