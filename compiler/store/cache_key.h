// The name under which the compile cache keeps a graph's programs.

#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "compiler/options.h"
#include "ir/graph.h"

namespace tilewright {

// Of the object code that turns an optimised graph into programs. The build
// computes it.
std::string_view CompilerDigest();

// A SHA-256, in hexadecimal, of the compiler, of every field of every op, with
// the constants' bytes, and of the options' keyed fields.
std::string CacheKey(const Graph& optimised, const Options& options);

}  // namespace tilewright
