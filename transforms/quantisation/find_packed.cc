#include "transforms/quantisation/find_packed.h"

#include <algorithm>
#include <limits>

#include "transforms/bodies.h"
#include "transforms/matching.h"
#include "transforms/products.h"
#include "transforms/quantisation/dequantisation.h"
#include "transforms/remove_dead.h"

namespace tilewright {
namespace {

bool IsWeight(const Packed& packed) {
  std::vector<GroupView> views;
  return MadeBy<op::Constant>(BeforeViews(packed.codes, views)) != nullptr;
}

Packed WithoutScales(Packed packed) {
  packed.how = {.from = packed.how.from,
                .to = DType::kI32,
                .zero = packed.how.zero,
                .zeros = packed.how.zeros};
  return packed;
}

// Whether the operand's scale is the same for all the terms of each sum.
bool HasOneScaleForEachSum(const Op& op, size_t operand, const Packed& packed) {
  if (!packed.how.scales) return true;
  return op.Is<op::Conv>() ? packed.scales.elements() == packed.scales.dim(0)
                           : packed.scales.dim(operand == 0 ? 2 : 1) == 1;
}

// That scale, shaped to multiply the sums.
Value ScaleOfSums(const Op& op, size_t operand, Packed packed) {
  const Value scale = Full(packed.codes.builder(), packed.how.scale);
  if (!packed.how.scales) return scale;
  for (int axis = 0; axis < packed.codes.rank(); ++axis) {
    if (packed.scales.dim(axis) > 1)
      packed.Spread(axis, /*even_if_whole=*/false);
  }
  const Value scales = Cast(packed.scales, DType::kF32);
  return op.Is<op::Conv>() && operand == 1 ? MoveAxis(scales, 0, 1) : scales;
}

std::optional<Value> AddIntegerProduct(const Graph& graph, const Op& op,
                                       const std::array<Packed, 2>& packed) {
  auto largest = static_cast<double>(TermsOf(graph, op));
  for (const size_t i : {0, 1}) {
    const Unpacking how = WithoutScales(packed[i]).how;
    if (!how.Verify(packed[i].codes.rank()).ok() ||
        !HasOneScaleForEachSum(op, i, packed[i]))
      return std::nullopt;
    largest *= static_cast<double>(how.largest());
  }
  if (largest > std::numeric_limits<int32_t>::max()) return std::nullopt;
  const Value sums = packed[0].codes.builder().Add(
      op.attrs, {WithoutScales(packed[0]).Unpacked(),
                 WithoutScales(packed[1]).Unpacked()});
  const Value first = ScaleOfSums(op, 0, packed[0]);
  const Value scale = first * ScaleOfSums(op, 1, packed[1]);
  return Cast(Cast(sums, DType::kF32) * scale, packed[0].how.to);
}

std::optional<Values> AddProduct(const Graph& graph, const Op& op, Values in) {
  const std::optional<Packed> input = AsDequantised(in[0]);
  const std::optional<Packed> weights = AsDequantised(in[1]);
  const bool is_float = IsFloat(in[0].dtype());
  if (input && weights) {
    if (is_float && EpilogueOf(op).empty()) {
      if (const auto sums = AddIntegerProduct(graph, op, {*input, *weights}))
        return Values{*sums};
    }
  } else if (!is_float) {
    return std::nullopt;
  }
  // An image of bytes is best made floats once, and not by each tile.
  if (input && (weights || IsWeight(*input))) in[0] = input->Unpacked();
  if (weights) in[1] = weights->Unpacked();
  return in[0].builder().AddMulti(op.attrs, in);
}

}  // namespace

bool HasCodes(const Graph& graph) {
  return HasOp(graph, [](const Graph& in, const Op& op) {
    return std::ranges::any_of(op.results, [&](ValueId id) {
      const DType type = in.type(id).dtype;
      return PackedBits(type) <= 8 && type != DType::kBool;
    });
  });
}

absl::StatusOr<Graph> FindPacked(const Graph& graph) {
  auto rule = [&](const Op& op, Rewriter& rewriter) -> std::optional<Values> {
    Values in = rewriter.OperandsOf(op);
    if (IsProduct(op)) return AddProduct(graph, op, in);
    if (!op.Is<op::Gather>() && !HasBodies(op)) return std::nullopt;
    const size_t first = HasBodies(op) ? 1 + CarriedCount(op) : 0;
    for (size_t i = first; i < in.size(); ++i) {
      if (!IsFloat(in[i].dtype())) continue;
      if (const auto packed = AsDequantised(in[i]); packed && IsWeight(*packed))
        in[i] = packed->Unpacked();
    }
    return rewriter.builder().AddMulti(op.attrs, in);
  };
  return RewriteAndRemoveDead(graph, rule);
}

}  // namespace tilewright
