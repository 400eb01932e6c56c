#include "cli/diff_command.h"

#include <iostream>

#include "report/diff.h"
#include "report/json.h"
#include "support/files.h"
#include "support/text.h"

namespace tilewright {
namespace {

absl::StatusOr<Profile> ReadProfile(const std::string& path) {
  constexpr int64_t kMaxBytes = 1 << 28;
  ABSL_ASSIGN_OR_RETURN(const std::string json, ReadFile(path, kMaxBytes));
  absl::StatusOr<Profile> profile = ParseProfile(json);
  ABSL_RETURN_IF_ERROR(InContext(profile.status(), Quoted(path)));
  return profile;
}

}  // namespace

absl::Status DiffCommand(const std::string& a, const std::string& b) {
  ABSL_ASSIGN_OR_RETURN(const Profile before, ReadProfile(a));
  ABSL_ASSIGN_OR_RETURN(const Profile after, ReadProfile(b));
  std::cout << Diff(before, after);
  return absl::OkStatus();
}

}  // namespace tilewright
