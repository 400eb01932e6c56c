// The user's options for planning convs and matmuls.

#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>

#include "support/fields.h"

namespace tilewright {

struct PlanOptions {
  // If false, each layer takes the plan that would be fastest in isolation.
  bool with_neighbours = true;
  // The bytes of a tile that an op's temporaries should stay within. By
  // default, all that is not live there.
  std::optional<int64_t> temporary_bytes;
  // Plans to force, as name and plan text, both as in the report's `plans`.
  std::map<std::string, std::string> pinned;
  TW_FIELDS(PlanOptions, with_neighbours, temporary_bytes, pinned)
};

}  // namespace tilewright
