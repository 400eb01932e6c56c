// Abseil's statuses and macros, and short ways to make the errors users see.

#pragma once

#include <string_view>

#include "absl/status/status.h"         // IWYU pragma: export
#include "absl/status/status_macros.h"  // IWYU pragma: export
#include "absl/status/statusor.h"       // IWYU pragma: export
#include "absl/strings/str_cat.h"

namespace tilewright {

// The input is wrong.
template <typename... Parts>
absl::Status Invalid(const Parts&... parts) {
  return absl::InvalidArgumentError(absl::StrCat(parts...));
}

// The input is valid, but outside what Tilewright does.
template <typename... Parts>
absl::Status Unsupported(const Parts&... parts) {
  return absl::UnimplementedError(absl::StrCat(parts...));
}

// Puts "`context`: " before the message of an error.
inline absl::Status InContext(const absl::Status& status,
                              std::string_view context) {
  if (status.ok()) return status;
  return {status.code(), absl::StrCat(context, ": ", status.message())};
}

}  // namespace tilewright
