// What the fuzzers feed, and what they start from.

#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "absl/types/span.h"
#include "support/status.h"

namespace tilewright {

struct FuzzTarget {
  std::string_view name;
  // Reads the bytes as users' files are read, and uses the result if it is
  // small. An error is a fine outcome. A crash or a hang is a fault.
  absl::Status (*run)(std::string_view bytes);
  // Valid inputs. Some are files, so the working folder is the workspace.
  std::vector<std::string> (*seeds)();
};

absl::Span<const FuzzTarget> FuzzTargets();

}  // namespace tilewright
