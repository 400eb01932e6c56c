// Settings for the names that globs match.
#pragma once

#include <ranges>
#include <string>
#include <utility>
#include <vector>

#include "support/suggestion.h"

namespace tilewright {

// As in {{"*", a}, {"*head*", b}}, where the last match wins.
template <typename T>
using ByGlob = std::vector<std::pair<std::string, T>>;

// Null if no glob matches.
template <typename T>
const T* LastMatch(const ByGlob<T>& settings, const std::string& name) {
  for (const auto& [glob, value] : std::views::reverse(settings)) {
    if (MatchesGlob(glob, name)) return &value;
  }
  return nullptr;
}

}  // namespace tilewright
