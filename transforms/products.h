// Helpers that treat convs and matmuls alike. `product` is an op of either
// kind, and its epilogue is the elementwise expression fused onto its result.

#pragma once

#include <cstdint>

#include "ir/product.h"

namespace tilewright {

// The most terms summed for one output element: k for a matmul, and a group's
// input channels times the kernel size for a conv.
int64_t TermsOf(const Graph& graph, const Op& product);

// The op's epilogue, or the identity if it has none.
Expr EpilogueOrIdentity(const Graph& graph, const Op& product);

// The op's attributes with another epilogue, which may be empty.
OpAttrs WithEpilogue(const Op& product, Expr epilogue);

// For each conv and matmul, how many of the same node come before it. An
// Attention node's two matmuls are its 0 and 1.
IdVector<OpId, size_t> ProductOrdinals(const Graph& graph);

// For each value, whether only convs and matmuls read it, as one of their two
// main operands, directly or through views.
IdVector<ValueId, bool> OnlyMultiplied(const Graph& graph);

}  // namespace tilewright
