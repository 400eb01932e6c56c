#include "transforms/quantisation/pack_weights.h"

#include <algorithm>

#include "absl/container/flat_hash_set.h"
#include "transforms/bodies.h"
#include "transforms/deferred_op.h"
#include "transforms/quantisation/packed.h"
#include "transforms/remove_dead.h"

namespace tilewright {
namespace {

constexpr int kMaxViews = 32;

class UseFinder {
 public:
  explicit UseFinder(const Graph& graph) : graph_(graph) {}

  std::optional<WeightUse> Find(ValueId value, int depth) {
    if (depth > kMaxViews || !seen_.insert(value).second) return std::nullopt;
    for (const OpId user : graph_.users(value)) {
      const Op& op = graph_.op(user);
      for (size_t i = 0; i < op.operands.size(); ++i) {
        if (op.operands[i] != value) continue;
        if (std::optional<WeightUse> use = Through(op, i, depth)) return use;
      }
    }
    return std::nullopt;
  }

 private:
  std::optional<WeightUse> Through(const Op& op, size_t operand, int depth) {
    const TensorType& type = graph_.type(op.operands[operand]);
    if ((op.Is<op::Matmul>() && operand < 2) ||
        (op.Is<op::Conv>() && operand == 1) ||
        (op.Is<op::Gather>() && operand == 0))
      return WeightUse{&op, operand, type};
    if (HasBodies(op) && std::cmp_greater(operand, CarriedCount(op))) {
      for (const GraphRef& body : BodiesOf(op.attrs)) {
        const ValueId input = body->inputs()[operand - FirstInputOperand(op)];
        if (auto use = UseFinder(*body).Find(input, depth)) return use;
      }
    }
    for (size_t i = 0; IsView(op.attrs) && i < op.results.size(); ++i) {
      if (std::optional<WeightUse> use = Find(op.results[i], depth + 1)) {
        use->views.emplace_back(&op, type.shape);
        return use;
      }
    }
    return std::nullopt;
  }

  const Graph& graph_;
  absl::flat_hash_set<ValueId> seen_;
};

// How the weight itself is packed, so that its reader finds the groups that it
// wants.
op::Pack PackFor(const WeightUse& use, Packing format,
                 const WeightPacking& how) {
  // A table's groups lie within its rows, as those of a matmul's left operand.
  op::Pack pack =
      how.ForFactor(format, use.reader->Is<op::Conv>(), use.operand, use.type);
  Dims& groups = pack.scales.groups;
  for (const auto& [view, shape] : use.views) {
    if (const auto* reshape = view->As<op::Reshape>())
      groups = GroupsAfterReshape(reshape->shape, groups, shape);
    if (const auto* permute = view->As<op::Permute>())
      groups = permute->from.Inverse().Apply(groups);
  }
  return pack;
}

Packed AddPacked(Builder& builder, const Parameter& weight,
                 const op::Pack& pack, DType to) {
  Builder alone;
  const Values results = alone.AddMulti(pack, {alone.Input("", weight.type())});
  builder.Fail(alone.status());
  auto part = [&](size_t i) {
    const ValueId id = results[i].id();
    return builder.Constant(
        Deferred(alone.graph(), alone.graph().producer(id), id, {weight}));
  };
  if (!builder.ok()) return {.codes = {&builder, ValueId()}};
  return {Unpacking::Of(pack.format, pack.codes, pack.scales, to), part(0),
          part(1)};
}

}  // namespace

op::Pack WeightPacking::ForFactor(Packing format, bool is_conv, size_t operand,
                                  const TensorType& type) const {
  if (IsBlockFloat(format))
    return BlockFloatsAlong(format, type.rank(), is_conv ? 0 : 2);
  const bool is_integer = IsInteger(format);
  op::Pack pack{format,
                format == Packing::kFp8 ? fp8 : CodeType(format),
                {!is_integer          ? DType::kF8E8M0
                 : IsHalf(type.dtype) ? type.dtype
                                      : scales,
                 Dims(type.rank(), 1)}};
  Dims& groups = pack.scales.groups;
  const size_t summed = is_conv || operand == 1 ? 1 : 2;
  const int64_t size = is_integer     ? group_size
                       : IsMx(format) ? kMxGroup
                                      : kMaxElements;
  groups[summed] = size < type.shape[summed] ? size : kWholeAxis;
  // A conv with few input channels would have nearly as many scales as weights.
  if (is_conv && size > type.shape[summed] && !IsMx(format))
    std::fill(groups.begin() + 2, groups.end(), kWholeAxis);
  return pack;
}

const Parameter* NamedConstantOf(const Graph& graph, const Op& op) {
  const Op* root = &op;
  if (const auto* map = op.As<op::Map>()) {
    if (!map->expr.is_cast() || !IsHalf(map->expr.code[0].type)) return nullptr;
    do {
      root = &graph.producer(root->operands[0]);
    } while (root->Is<op::Reshape>());
  }
  const auto* constant = root->As<op::Constant>();
  return constant != nullptr && IsFloat(constant->value.dtype()) &&
                 !constant->value.name().empty()
             ? &constant->value
             : nullptr;
}

std::optional<WeightUse> FindWeightUse(const Graph& graph, ValueId value) {
  const TensorType& type = graph.type(value);
  if ((type.dtype != DType::kF32 && !IsHalf(type.dtype)) || type.elements() < 2)
    return std::nullopt;
  return UseFinder(graph).Find(value, 0);
}

absl::StatusOr<Graph> PackWeights(const Graph& graph,
                                  const WeightPacking& how) {
  auto rule = [&](const Op& op, Rewriter& rewriter) -> std::optional<Values> {
    const Parameter* stored = NamedConstantOf(graph, op);
    if (stored == nullptr) return std::nullopt;
    const TensorType& type = graph.type(op.results[0]);
    const Parameter weight = stored->Reshaped(type.shape);
    const std::optional<WeightUse> use = FindWeightUse(graph, op.results[0]);
    if (!use) return std::nullopt;
    const std::optional<Packing> format =
        how.format_of(weight.name(), use->reader->origin.node);
    // Rows this short are a look-up table's, and would take no less room.
    constexpr int64_t kLeastRow = 4;
    if (!format ||
        (use->reader->Is<op::Gather>() && use->type.shape[2] < kLeastRow))
      return std::nullopt;
    return Values{AddPacked(rewriter.builder(), weight,
                            PackFor(*use, *format, how), type.dtype)
                      .Unpacked()};
  };
  return RewriteAndRemoveDead(graph, rule);
}

}  // namespace tilewright
