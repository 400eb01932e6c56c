// Finds the names that a user meant: by a pattern, or despite a misspelling.

#pragma once

#include <string>
#include <string_view>

#include "absl/types/span.h"

namespace tilewright {

// The end of an error about an unknown name: `. Did you mean "x"?`, or nothing
// if no known name is near. Of equally near names, it takes the first.
std::string Suggestion(std::string_view name,
                       absl::Span<const std::string> known);

// Whether `name` is `pattern` itself, or matches it as a shell's glob in which
// `*` also takes dots and slashes.
bool MatchesGlob(const std::string& pattern, const std::string& name);

}  // namespace tilewright
