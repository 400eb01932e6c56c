#include "transforms/products.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include "absl/container/flat_hash_map.h"

namespace tilewright {

int64_t TermsOf(const Graph& graph, const Op& product) {
  const Dims& weight = graph.type(product.operands[1]).shape;
  return product.Is<op::Conv>() ? Product(DimSpan(weight).subspan(1))
                                : weight[1];
}

Expr EpilogueOrIdentity(const Graph& graph, const Op& product) {
  const Expr& epilogue = EpilogueOf(product);
  if (!epilogue.empty()) return epilogue;
  return Expr::Identity(graph.type(product.results[0]).dtype);
}

OpAttrs WithEpilogue(const Op& product, Expr epilogue) {
  if (product.Is<op::Matmul>())
    return op::Matmul{std::move(epilogue), UnpackingsOf(product)};
  op::Conv conv = *product.As<op::Conv>();
  conv.epilogue = std::move(epilogue);
  return conv;
}

IdVector<OpId, size_t> ProductOrdinals(const Graph& graph) {
  IdVector<OpId, size_t> ordinals;
  absl::flat_hash_map<std::string_view, size_t> counts;
  for (const Op& op : graph.ops())
    ordinals.Add(IsProduct(op) ? counts[op.origin.node]++ : 0);
  return ordinals;
}

IdVector<ValueId, bool> OnlyMultiplied(const Graph& graph) {
  IdVector<ValueId, bool> only(graph.value_count());
  for (int64_t i = 0; i < graph.value_count(); ++i)
    only[ValueId(i)] = !graph.is_output(ValueId(i));
  for (const Op& op : std::views::reverse(graph.ops())) {
    const bool passes_on =
        IsView(op.attrs) &&
        std::ranges::all_of(op.results, [&](ValueId id) { return only[id]; });
    for (size_t i = 0; i < op.operands.size(); ++i) {
      if (!passes_on && (!IsProduct(op) || i >= 2))
        only[op.operands[i]] = false;
    }
  }
  return only;
}

}  // namespace tilewright
