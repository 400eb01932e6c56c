// People write 0736 and mean 736, but C and the parsers that follow it read
// such a number as octal.

#pragma once

#include <string>
#include <string_view>

namespace tilewright {

// Drops the leading zeros of each number in `text`, except within quotes and in
// comments that start with "#". "a1: -007 b: 0.05" gives "a1: -7 b: 0.05".
std::string WithoutLeadingZeros(std::string_view text);

}  // namespace tilewright
