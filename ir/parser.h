// Reads the text that ir/printer.h writes. Values may have any name after the
// "%", result types and origins may be left out, and "#" starts a comment.

#pragma once

#include <string_view>

#include "ir/graph.h"
#include "support/status.h"

namespace tilewright {

absl::StatusOr<Graph> ParseGraph(std::string_view text);

}  // namespace tilewright
