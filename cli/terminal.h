// What commands show only on a terminal, and Ctrl-C.

#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace tilewright {

// Replaces the line of status on stderr, if that is a terminal. Empty text
// erases it.
void ShowStatus(std::string_view text);

// "[###   ] 3/6".
std::string ProgressBar(int64_t done, int64_t all);

// From now on, the first Ctrl-C only sets Interrupted. A second ends the
// process.
void CatchInterrupt();
bool Interrupted();

}  // namespace tilewright
