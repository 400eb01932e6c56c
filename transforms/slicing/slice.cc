#include "transforms/slicing/slice.h"

#include <algorithm>
#include <map>
#include <set>
#include <variant>
#include <vector>

#include "ir/compose.h"
#include "support/interrupt.h"
#include "transforms/memory/replay.h"
#include "transforms/slicing/loop_builder.h"
#include "transforms/slicing/prepare.h"
#include "transforms/slicing/sparse_updates.h"

namespace tilewright {
namespace slicing {
namespace {

// A round gives each op one more loop around it. A conv has the most
// dimensions.
constexpr int kMostRounds = 12;

bool HasLargeValue(const Graph& graph, int64_t large) {
  return HasOp(graph, [&](const Graph& in, const Op& op) {
    return std::ranges::any_of(op.results, [&](ValueId id) {
      return in.type(id).packed_bytes() >= large;
    });
  });
}

absl::StatusOr<Graph> SliceOnce(const Graph& graph, Outputs outputs,
                                const Limits& limits, bool& changed);

// Plans a prepared graph's loops from its end backwards, and then builds it
// anew.
class Round {
 public:
  Round(const Graph& graph, Outputs outputs, const Limits& limits,
        bool& changed)
      : graph_(graph),
        outputs_(outputs),
        analysis_(graph, limits),
        changed_(changed),
        placement_{IdVector<OpId, bool>(graph.ops().size()),
                   IdVector<ValueId, bool>(graph.value_count())},
        values_(graph.value_count()),
        is_stored_(graph.value_count()),
        counterparts_(graph, builder_,
                      [this](ValueId root, Counterparts::Place place) {
                        return OfRoot(root, place);
                      }) {
    for (size_t i = 0; i < graph.outputs().size(); ++i)
      positions_.emplace(WithoutReshapes(graph, graph.outputs()[i].value), i);
  }

  absl::StatusOr<Graph> Run() && {
    for (const Output& output : graph_.outputs()) Want(output.value);
    for (const Op& op : std::views::reverse(graph_.ops())) {
      ABSL_RETURN_IF_ERROR(CheckInterrupt());
      if (IsLive(op)) Place(op);
    }
    for (const ValueId input : graph_.inputs()) {
      builder_.set_origin(graph_.producer(input).origin);
      values_[input] = builder_.Add(graph_.producer(input).attrs);
    }
    for (const Item& item : std::views::reverse(items_)) {
      ABSL_RETURN_IF_ERROR(
          std::visit([&](const auto& one) { return Add(one); }, item));
    }
    for (const auto& [name, value] : graph_.outputs())
      builder_.AddOutput(name, counterparts_.Of(value));
    return builder_.Finish();
  }

 private:
  struct PlannedLoop {
    LoopPlan plan;
    // By result: the carried input that it overwrites or, if invalid, the host.
    std::map<ValueId, ValueId> destinations;
  };
  using Item = std::variant<OpId, PlannedLoop>;

  void Want(ValueId value) {
    for (const ValueId root : analysis_.footprint().roots(value))
      placement_.is_wanted[root] = true;
  }

  // An input stays off the tiles only while a `remote` reads it.
  bool IsLive(const Op& op) const {
    return Footprint::Works(op) && !placement_.is_placed[op.id] &&
           (op.Is<op::Put>() || op.Is<op::Get>() || HasBodies(op) ||
            (op.Is<op::Remote>() &&
             graph_.producer(op.operands[0]).Is<op::Input>()) ||
            std::ranges::any_of(op.results, [&](ValueId id) {
              return placement_.is_wanted[id];
            }));
  }

  void PlaceWhole(const Op& op) {
    placement_.is_placed[op.id] = true;
    for (const ValueId operand : op.operands) Want(operand);
    items_.emplace_back(op.id);
  }

  void Place(const Op& op) {
    std::optional<LoopPlan> plan = analysis_.NeedsSlicing(op)
                                       ? PlanLoop(analysis_, placement_, op)
                                       : std::nullopt;
    if (!plan) return PlaceWhole(op);
    changed_ = true;
    for (const OpId id : plan->region.after) PlaceWhole(graph_.op(id));
    for (const OpId id : plan->region.members) placement_.is_placed[id] = true;
    PlannedLoop loop{*std::move(plan)};
    for (const Node& node : loop.plan.region.nodes) {
      if (node.is_sink && node.axis >= 0) FindDestination(node, loop);
    }
    for (const ValueId root : ReadsOf(analysis_, loop.plan.region)) Want(root);
    items_.emplace_back(std::move(loop));
  }

  void FindDestination(const Node& sink, PlannedLoop& loop) const {
    const ValueId result = sink.op->results[0];
    const auto output = positions_.find(result);
    if (output == positions_.end() || !analysis_.IsLarge(result)) return;
    if (std::cmp_greater_equal(output->second, outputs_.carried)) {
      if (outputs_.go_to_host) loop.destinations[result] = {};
      return;
    }
    const ValueId input = graph_.inputs()[output->second];
    if (graph_.users(input).size() != 1) return;
    const ValueId held = graph_.op(graph_.users(input)[0]).results[0];
    if (MayOverwrite(loop.plan, sink, held)) loop.destinations[result] = held;
  }

  // Whether nothing reads a slice of `held` after the sink's trip has stored
  // it.
  bool MayOverwrite(const LoopPlan& plan, const Node& sink,
                    ValueId held) const {
    if (plan.nests || placement_.is_wanted[held]) return false;
    auto reads = [&](ValueId value) {
      return absl::c_linear_search(analysis_.footprint().roots(value), held);
    };
    // How many runs a slice has, and how long each is.
    auto runs = [&](const Node& node, int64_t size) {
      const Dims& shape = graph_.type(node.value).shape;
      return std::pair(Product(DimSpan(shape).first(node.axis)),
                       size * RowMajorStrides(shape)[node.axis]);
    };
    const auto stored = runs(sink, sink.rate.Of(plan.step));
    for (size_t i = 0; i < plan.spans.size(); ++i) {
      const Node& node = plan.region.nodes[i];
      for (size_t j = 0; j < node.inputs.size(); ++j) {
        if (node.inputs[j] < 0 &&
            absl::c_linear_search(analysis_.SourcesOf(node.op->operands[j],
                                                      node.dimension->uses[j]),
                                  held))
          return false;
      }
      if (node.dimension != nullptr || !reads(node.value)) continue;
      if (WithoutReshapes(graph_, node.value) != held ||
          plan.spans[i].begin != 0 ||
          runs(node, plan.spans[i].size()) != stored ||
          runs(node, node.rate.Of(plan.step)) != stored)
        return false;
    }
    return true;
  }

  Value OfRoot(ValueId root, Counterparts::Place place) {
    const Op& op = graph_.producer(root);
    if (op.Is<op::Constant>() && !values_[root].id().valid()) {
      const Origin reader = builder_.origin();
      builder_.set_origin(op.origin);
      values_[root] = builder_.Add(op.attrs);
      builder_.set_origin(reader);
    }
    const Value x = values_[root];
    if (!x.id().valid())
      return builder_.Fail(
          absl::InternalError("a loop hides a tensor that is read"));
    if (place == Counterparts::kOffTiles)
      return is_stored_[root] || analysis_.footprint().is_remote(root)
                 ? x
                 : builder_.Add(op::Remote(), {x});
    return is_stored_[root] && !analysis_.IsLarge(root)
               ? builder_.Add(op::Load(), {x})
               : x;
  }

  absl::Status Add(OpId id) {
    const Op& op = graph_.op(id);
    builder_.set_origin(op.origin);
    Values operands;
    for (const ValueId operand : op.operands) {
      const bool stays = op.Is<op::Remote>() && is_stored_[operand];
      operands.push_back(counterparts_.Of(
          operand, stays ? Counterparts::kOffTiles : Counterparts::kAsItLies));
    }
    ABSL_ASSIGN_OR_RETURN(
        const OpAttrs attrs, WithBodies(op, [&](const Graph& body) {
          return SliceOnce(body, {CarriedBy(op)}, analysis_.limits(), changed_);
        }));
    const Values results = builder_.AddMulti(attrs, operands);
    for (size_t i = 0; i < results.size(); ++i)
      values_[op.results[i]] = results[i];
    return builder_.status();
  }

  absl::Status Add(const PlannedLoop& loop) {
    builder_.set_origin(loop.plan.region.nodes.back().op->origin);
    std::map<ValueId, Value> destinations;
    for (const auto& [result, held] : loop.destinations) {
      const TensorType& type =
          graph_.type(graph_.outputs()[positions_.at(result)].value);
      destinations[result] =
          held.valid() ? counterparts_.Of(held)
                       : builder_.Add(op::Blank{type, /*on_host=*/true});
    }
    for (const auto& [result, value] :
         AddSliceLoop(analysis_, loop.plan, counterparts_, destinations))
      values_[result] = Reshape(value, graph_.type(result).shape);
    for (const Node& node : loop.plan.region.nodes) {
      if (!node.is_sink || node.axis < 0) continue;
      for (const ValueId result : node.op->results) is_stored_[result] = true;
    }
    return builder_.status();
  }

  const Graph& graph_;
  const Outputs outputs_;
  const Analysis analysis_;
  bool& changed_;
  std::map<ValueId, size_t> positions_;  // Of the outputs' roots.
  Placement placement_;
  std::vector<Item> items_;  // The last is first.
  Builder builder_;
  IdVector<ValueId, Value> values_;
  IdVector<ValueId, bool> is_stored_;
  Counterparts counterparts_;
};

absl::StatusOr<Graph> SliceOnce(const Graph& graph, Outputs outputs,
                                const Limits& limits, bool& changed) {
  if (!HasLargeValue(graph, limits.large)) return graph;
  ABSL_ASSIGN_OR_RETURN(const Graph prepared,
                        Prepare(graph, outputs, limits.large));
  return Round(prepared, outputs, limits, changed).Run();
}

}  // namespace
}  // namespace slicing

std::optional<int64_t> LeastBytesToSlice(const Graph& graph, int64_t room,
                                         int64_t steps) {
  std::optional<int64_t> least;
  auto offer = [&](int64_t bytes) {
    least = std::min(least.value_or(room / 2), bytes);
  };
  // No op need take these whole: an output that no op computes, and a feed that
  // is read in parts.
  for (const Output& output :
       absl::MakeSpan(graph.outputs()).subspan(graph.state_count())) {
    if (!Footprint::Works(graph.producer(output.value)) &&
        graph.type(output.value).packed_bytes() > room)
      offer(room);
  }
  for (const ValueId feed :
       absl::MakeSpan(graph.inputs()).subspan(graph.state_count())) {
    auto is_view = [&](OpId user) { return IsView(graph.op(user).attrs); };
    if (graph.type(feed).packed_bytes() > room &&
        std::ranges::any_of(graph.users(feed), is_view))
      offer(room);
  }
  for (const Op& op : graph.ops()) {
    const slicing::Demand demand = slicing::DemandOf(graph, op);
    int64_t weights = 0;
    for (size_t i = 0; IsProduct(op) && i < 2; ++i) {
      const Op* root = &graph.producer(op.operands[i]);
      while (root->Is<op::Reshape>() || root->Is<op::Permute>())
        root = &graph.producer(root->operands[0]);
      if (root->Is<op::Constant>() || root->Is<op::Remote>())
        weights += graph.type(op.operands[i]).packed_bytes();
    }
    if (demand.all - weights * (steps - 1) / steps > room)
      offer(demand.largest);
    for (const GraphRef& body : BodiesOf(op.attrs)) {
      if (const std::optional<int64_t> inner =
              LeastBytesToSlice(*body, room, steps))
        offer(*inner);
    }
  }
  return least;
}

absl::StatusOr<Graph> SliceLargeOps(const Graph& graph,
                                    const slicing::Limits& limits) {
  ABSL_ASSIGN_OR_RETURN(
      Graph sliced,
      slicing::UpdateOnlyRows(graph, graph.state_count(), limits.large));
  bool changed = true;
  for (int round = 0; changed && round < slicing::kMostRounds; ++round) {
    changed = false;
    ABSL_ASSIGN_OR_RETURN(
        sliced, slicing::SliceOnce(
                    sliced, {graph.state_count(), limits.outputs_go_to_host},
                    limits, changed));
  }
  return sliced;
}

}  // namespace tilewright
