#include "transforms/products.h"

#include <utility>

namespace tilewright {

int64_t TermsOf(const Graph& graph, const Op& product) {
  const Dims& weight = graph.type(product.operands[1]).shape;
  return product.Is<op::Conv>() ? Product(DimSpan(weight).subspan(1))
                                : weight[1];
}

Expr EpilogueOrIdentity(const Graph& graph, const Op& product) {
  const Expr& epilogue = product.Is<op::Conv>()
                             ? product.As<op::Conv>()->epilogue
                             : product.As<op::Matmul>()->epilogue;
  if (!epilogue.empty()) return epilogue;
  return Expr::Identity(graph.type(product.results[0]).dtype);
}

OpAttrs WithEpilogue(const Op& product, Expr epilogue) {
  if (product.Is<op::Matmul>()) return op::Matmul{std::move(epilogue)};
  op::Conv conv = *product.As<op::Conv>();
  conv.epilogue = std::move(epilogue);
  return conv;
}

}  // namespace tilewright
