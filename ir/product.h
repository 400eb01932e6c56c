// The parts of a conv or matmul op, whichever of the two `product` is.
#pragma once

#include "ir/graph.h"

namespace tilewright {

inline const Expr& EpilogueOf(const Op& product) {
  return product.Is<op::Conv>() ? product.As<op::Conv>()->epilogue
                                : product.As<op::Matmul>()->epilogue;
}

inline const Unpackings& UnpackingsOf(const Op& product) {
  return product.Is<op::Conv>() ? product.As<op::Conv>()->unpack
                                : product.As<op::Matmul>()->unpack;
}

// What the epilogue reads as $1 onwards.
inline absl::Span<const ValueId> EpilogueOperandsOf(const Op& product) {
  return UnpackingsOf(product).EpilogueIn<ValueId>(product.operands);
}

// The type in which it multiplies its first operand, once that is unpacked.
inline DType FactorTypeOf(const Graph& graph, const Op& product) {
  return UnpackingsOf(product).TypeOf(0, graph.type(product.operands[0]).dtype);
}

}  // namespace tilewright
