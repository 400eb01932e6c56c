#include "transforms/language/expand_attention.h"

#include <array>
#include <memory>
#include <vector>

#include "ir/compose.h"
#include "ir/inline.h"
#include "ir/pass_manager.h"
#include "transforms/avoid_divisions.h"
#include "transforms/fuse_elementwise.h"
#include "transforms/fuse_reductions.h"
#include "transforms/language/cache_table.h"
#include "transforms/merge_common.h"
#include "transforms/quantisation/fuse_unpacking.h"
#include "transforms/quantisation/pack_rows.h"
#include "transforms/remove_dead.h"
#include "transforms/simplify_views.h"

namespace tilewright {
namespace {

// The score of a hidden key. It is finite, so a block that a query sees nothing
// of gives no NaN, and what it adds vanishes at the first real score.
constexpr double kHidden = -1e30;

Value Wide(Value x) { return Cast(x, DType::kF32); }

// The keys or the values of one layer, in the cache's type.
class StoredRows {
 public:
  // Writes the rows, and appends the tables that hold them to `tables`.
  StoredRows(const CachePlan& plan, const std::string& name, Value rows,
             Value starts, Value slot, Values& tables)
      : type_(rows.dtype()), first_(tables.size()) {
    const CacheType storage = plan.shape.storage.value_or(type_);
    Values parts;
    if (const auto* format = std::get_if<Packing>(&storage)) {
      const Value flat =
          Reshape(rows, {1, rows.elements() / rows.dim(3), rows.dim(3)});
      const Packed packed = PackRows(
          flat, plan.packing.ForFactor(*format, false, 0, flat.type()));
      unpacking_ = packed.how;
      for (const Value part : packed.operands())
        parts.push_back(Reshape(
            part, {rows.dim(0), rows.dim(1), rows.dim(2), part.dim(-1)}));
    } else {
      parts = {Cast(rows, std::get<DType>(storage))};
    }
    for (const Value part : parts) {
      if (!part.builder().ok()) return;
      const std::string own = tables_.empty() ? name : name + ".scales";
      tables.push_back(
          tables_.emplace_back(plan.shape, plan.is_remote, part.type())
              .Write(own, part, starts, slot));
    }
  }

  Value Read(absl::Span<const Value> tables, Value block, Value slot) const {
    Values parts;
    for (const CacheTable& table : tables_)
      parts.push_back(table.Read(tables[first_ + parts.size()], block, slot));
    return unpacking_ ? block.builder().Add(op::Unpack{*unpacking_}, parts)
                      : Cast(parts[0], type_);
  }

 private:
  DType type_;
  size_t first_;
  std::vector<CacheTable> tables_;
  std::optional<Unpacking> unpacking_;
};

// What the loop carries, and then what it only reads. The tables come last.
enum Operand : uint8_t {
  kGo,  // In the body, the trip.
  kMost,
  kSum,
  kMixed,
  kQueries,
  kQueryPositions,
  kOffsets,  // 0, 1, 2 and on, through a block.
  kFirstBlock,
  kLastBlock,
  kSlot,
  kTables
};

// Builds one attend op's replacement, as a graph of its own.
class Expansion {
 public:
  Expansion(const Graph& graph, const Op& op, const CachePlan& plan)
      : attend_(*op.As<op::Attend>()),
        plan_(plan),
        block_(static_cast<double>(plan.shape.block)),
        scale_(attend_.scale.ToDouble()),
        origin_{op.origin.node, "Attention",
                attend_.window ? OpRole::kWindowLoop : OpRole::kCacheLoop} {
    for (const ValueId id : op.operands)
      in_.push_back(builder_.Input("", graph.type(id)));
  }

  absl::StatusOr<Graph> Build() && {
    const auto [queries, keys, values, starts, slot] =
        std::tuple(in_[0], in_[1], in_[2], in_[3], in_[4]);
    Values operands(kTables);
    Values tables;
    builder_.set_origin({origin_.node, "CacheUpdate"});
    const StoredRows stored_keys(plan_, attend_.cache + ".keys", keys, starts,
                                 slot, tables);
    const StoredRows stored_values(plan_, attend_.cache + ".values", values,
                                   starts, slot, tables);
    ABSL_RETURN_IF_ERROR(builder_.status());

    builder_.set_origin(origin_);
    // The queries that share a head of keys are more rows of one matmul.
    const Dims apart = {keys.dim(0), keys.dim(2), queries.dim(2) / keys.dim(2),
                        keys.dim(1), keys.dim(3)};
    const Dims rows = {apart[0] * apart[1], apart[2] * apart[3], apart[4]};
    const Dims column = {rows[0], rows[1], 1};
    operands[kGo] = Full(builder_, Scalar::FromInt(DType::kBool, 1));
    operands[kMost] =
        Full(builder_, Scalar::FromDouble(DType::kF32, kHidden), column);
    operands[kSum] = Full(builder_, {DType::kF32}, column);
    operands[kMixed] = Full(builder_, {DType::kF32}, rows);
    operands[kQueries] = Reshape(MoveAxis(queries, 1, 2), rows);
    // Unscaled scores may overflow f16.
    if (queries.dtype() == DType::kF16)
      operands[kQueries] = operands[kQueries] * std::exchange(scale_, 1);
    operands[kQueryPositions] = Reshape(
        Wide(Reshape(starts, {apart[0], 1, 1, 1}) +
             Iota(builder_, {apart[0], apart[1], apart[2], apart[3]}, 3)),
        column);
    operands[kOffsets] = Wide(Iota(builder_, {1, 1, plan_.shape.block}, 2));
    operands[kFirstBlock] =
        attend_.window ? Max(Extreme(Fn::kMin, starts) -
                                 static_cast<double>(*attend_.window - 1),
                             0) /
                             block_
                       : Like(slot, 0);
    operands[kLastBlock] = Extreme(Fn::kMax, starts) / block_;
    operands[kSlot] = slot;
    operands.insert(operands.end(), tables.begin(), tables.end());
    ABSL_RETURN_IF_ERROR(builder_.status());

    ABSL_ASSIGN_OR_RETURN(Graph body,
                          Body(operands, stored_keys, stored_values));
    const Values last = builder_.AddMulti(
        op::Loop{std::nullopt, std::make_shared<Graph>(std::move(body))},
        operands);
    ABSL_RETURN_IF_ERROR(builder_.status());
    const Value mixed =
        Cast(last[kMixed - 1] / last[kSum - 1], queries.dtype());
    builder_.AddOutput(
        "",
        MoveAxis(Reshape(mixed, {apart[0], queries.dim(2), apart[3], apart[4]}),
                 1, 2));
    return builder_.Finish();
  }

 private:
  static Value Extreme(Fn fn, Value starts) {
    return Reshape(starts.elements() == 1 ? starts : Reduce(fn, starts, {0}),
                   {});
  }

  absl::StatusOr<Graph> Body(const Values& operands, const StoredRows& keys,
                             const StoredRows& values) const {
    Builder body;
    body.set_origin(origin_);
    Values in = {body.Input("", {DType::kI64, {}})};
    for (const Value operand : absl::MakeSpan(operands).subspan(1))
      in.push_back(body.Input("", operand.type()));
    const auto tables = absl::MakeSpan(in).subspan(kTables);
    const Value block = in[kFirstBlock] + in[kGo];

    Value scores = Wide(body.Add(
        op::Matmul(),
        {in[kQueries], MoveAxis(keys.Read(tables, block, in[kSlot]), 1, 2)}));
    if (const std::optional<Scalar>& cap = attend_.softcap) {
      scores = Apply(Fn::kTanh, {scores * (scale_ / cap->ToDouble())}) *
               cap->ToDouble();
    } else {
      scores = scores * scale_;
    }
    const Value behind = BroadcastTo(in[kQueryPositions] - Wide(block) * block_,
                                     scores.shape()) -
                         in[kOffsets];
    Value is_seen = LessEqual(0, behind);
    if (attend_.window)
      is_seen = is_seen & Less(behind, static_cast<double>(*attend_.window));
    scores = Select(is_seen, scores, Like(scores, kHidden));

    const Value most = Max(in[kMost], Reduce(Fn::kMax, scores, {2}));
    const Value fading = Exp(in[kMost] - most);
    const Value weights = Cast(Exp(scores - most), in[kQueries].dtype());
    const Value sum = in[kSum] * fading + Reduce(Fn::kAdd, Wide(weights), {2});
    const Value mixed =
        Wide(body.Add(op::Matmul(),
                      {weights, values.Read(tables, block, in[kSlot])})) +
        in[kMixed] * fading;
    for (const Value output : {Less(block, in[kLastBlock]), most, sum, mixed})
      body.AddOutput("", output);
    return body.Finish();
  }

  const op::Attend& attend_;
  const CachePlan& plan_;
  const double block_;
  double scale_;  // That is still to be applied to the scores.
  const Origin origin_;
  Builder builder_;
  Values in_;
};

absl::StatusOr<Graph> Expanded(const Graph& graph, const Op& op,
                               const CachePlan& plan) {
  ABSL_ASSIGN_OR_RETURN(Graph plain, Expansion(graph, op, plan).Build());
  return RunPasses(std::move(plain), {{"simplify_views", SimplifyViews},
                                      {"merge_common", MergeCommon},
                                      {"fuse_elementwise", FuseElementwise},
                                      {"avoid_divisions", AvoidDivisions},
                                      {"fuse_reductions", FuseReductions},
                                      {"fuse_unpacking", FuseUnpacking}});
}

}  // namespace

absl::StatusOr<Graph> ExpandAttention(const Graph& graph,
                                      const CachePlan& plan) {
  auto rule = [&](const Op& op, Rewriter& rewriter) -> std::optional<Values> {
    if (!op.Is<op::Attend>()) return std::nullopt;
    const absl::StatusOr<Graph> expanded = Expanded(graph, op, plan);
    rewriter.builder().Fail(expanded.status());
    if (!expanded.ok()) return Values();
    return Inline(rewriter.builder(), *expanded, rewriter.OperandsOf(op));
  };
  ABSL_ASSIGN_OR_RETURN(const Graph expanded, Rewriter::Run(graph, rule));
  // All layers work out the same positions.
  return MergeCommon(expanded);
}

}  // namespace tilewright
