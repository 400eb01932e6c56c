// What convs and matmuls have in common.

#pragma once

#include <cstdint>

#include "ir/graph.h"

namespace tilewright {

// The most terms that an element of the product sums.
int64_t TermsOf(const Graph& graph, const Op& product);

// The product's epilogue, or the identity if it has none.
Expr EpilogueOrIdentity(const Graph& graph, const Op& product);

// The product's attributes with another epilogue, which may be empty.
OpAttrs WithEpilogue(const Op& product, Expr epilogue);

}  // namespace tilewright
