// Wording shared by messages and reports.

#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "absl/types/span.h"

namespace tilewright {

// Puts a user's name in double quotes, escaping quotes and control characters.
std::string Quoted(std::string_view name);

// Escapes text that is not UTF-8, which reports and Python can't take.
std::string Printable(std::string_view text);

// The names quoted and separated by commas. A long list ends "and N more".
std::string QuotedList(absl::Span<const std::string> names);

// "512 B", "624 KiB" or "1.5 GiB".
std::string FormatBytes(int64_t bytes);

}  // namespace tilewright
