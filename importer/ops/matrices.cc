// Matrix products and determinants.

#include <array>

#include "importer/ops/einsum.h"
#include "importer/ops/families.h"
#include "importer/ops/formulas.h"

namespace tilewright::importer {
namespace {

Value MatMul(Node& node) { return Matmul(node.input(0), node.input(1)); }

// Gaussian elimination with partial pivoting, a column at a time.
Value Det(Node& node) {
  constexpr int64_t kMaxSize = 1024;
  Value a = Widen(node.input(0));
  node.Check(a.dim(-2) == a.dim(-1), "the input ", a.type(), " is not square");
  if (a.dim(-1) > kMaxSize) {
    node.Refuse(
        absl::StrCat("matrices of over ", kMaxSize, " rows are not supported"));
  }
  const Dims batch = SubShape(a, 0, a.rank() - 2);
  Value product = BroadcastTo(Like(a, 1), Join({batch, {1, 1}}));
  for (int64_t size = a.dim(-1); node.ok() && size > 0; --size) {
    const Value best = ArgExtreme(Fn::kMax, Abs(Slice(a, -1, 0, 1)), -2);
    const Value is_best = Equal(Iota(node.builder(), {size, 1}, 0), best);
    const Value row = Reduce(Fn::kAdd, Select(is_best, a, Like(a, 0)), {-2});
    const Value pivot = Slice(row, -1, 0, 1);
    product = product * Select(Equal(best, 0), pivot, -pivot);
    const Value rest =
        Slice(Select(is_best, Slice(a, -2, 0, 1), a), -2, 1, size - 1);
    const Value factors =
        Slice(rest, -1, 0, 1) / Select(Equal(pivot, 0), Like(a, 1), pivot);
    a = Slice(rest - factors * row, -1, 1, size - 1);
  }
  return Cast(Reshape(product, batch), node.input(0).dtype());
}

constexpr auto kOps = std::to_array<OpEntry>({
    {"Det", Det, "Up to 1,024 rows."},
    {"Einsum", Einsum, "Multiplies from left to right."},
    {"Gemm", Gemm},
    {"MatMul", MatMul},
});

}  // namespace

OpEntries MatrixOps() { return kOps; }

}  // namespace tilewright::importer
