#include "transforms/language/layer_merger.h"

#include <algorithm>
#include <memory>
#include <string>

#include "absl/algorithm/container.h"
#include "absl/strings/ascii.h"
#include "ir/compose.h"
#include "ir/footprint.h"
#include "ir/inline.h"

namespace tilewright {
namespace {

// These have an entry for each layer.
using Ops = std::vector<const Op*>;
using Ids = std::vector<ValueId>;

// "layers.9.mlp" and "layers.19.mlp" give "layers.*.mlp".
Origin MergedOrigin(const Ops& ops) {
  Origin origin = ops.front()->origin;
  const std::string_view a = ops.front()->origin.node;
  const std::string_view b = ops.back()->origin.node;
  if (a == b) return origin;
  size_t head = std::ranges::mismatch(a, b).in1 - a.begin();
  while (head > 0 && absl::ascii_isdigit(a[head - 1])) --head;
  size_t tail = std::mismatch(a.rbegin(), a.rend() - static_cast<int64_t>(head),
                              b.rbegin(), b.rend() - static_cast<int64_t>(head))
                    .first -
                a.rbegin();
  while (tail > 0 && absl::ascii_isdigit(a[a.size() - tail])) --tail;
  origin.node = absl::StrCat(a.substr(0, head), "*", a.substr(a.size() - tail));
  return origin;
}

Values Mismatch(Builder& builder) {
  builder.Fail(Invalid("the layers differ"));
  return {};
}

Values AddMerged(const Ops& ops, Values operands, Value trip);

Value AddConstants(const Ops& ops, Value trip) {
  Builder& builder = trip.builder();
  const Parameter& first = ops[0]->As<op::Constant>()->value;
  if (absl::c_all_of(ops,
                     [&](const Op* op) { return op->attrs == ops[0]->attrs; }))
    return builder.Constant(first);
  Values operands = {trip};
  for (const Op* op : ops) operands.push_back(builder.Add(op->attrs));
  return builder.Add(op::Remote(),
                     {builder.Add(op::Pick{first.shape()}, operands)});
}

// Bodies match op by op. The result takes the trip as a further input.
absl::StatusOr<Graph> MergedBody(const std::vector<GraphRef>& bodies) {
  const Graph& first = *bodies[0];
  Builder builder;
  Values inputs;
  for (const ValueId id : first.inputs())
    inputs.push_back(builder.Add(first.producer(id).attrs));
  const Value trip = builder.Input("", {DType::kI64, {}});
  for (const GraphRef& body : bodies) {
    if (!std::ranges::equal(body->ops(), first.ops(), {}, &Op::operands,
                            &Op::operands) ||
        !std::ranges::equal(body->outputs(), first.outputs(), {},
                            &Output::value, &Output::value))
      Mismatch(builder);
  }
  const Values outputs =
      Inline(builder, first, inputs, [&](const Op& op, const Values& in) {
        Ops ops;
        for (const GraphRef& body : bodies) ops.push_back(&body->op(op.id));
        return AddMerged(ops, in, trip);
      });
  for (size_t i = 0; builder.ok() && i < outputs.size(); ++i)
    builder.AddOutput(first.outputs()[i].name, outputs[i]);
  return builder.Finish();
}

OpAttrs WithoutBodies(OpAttrs attrs) {
  for (GraphRef* body : BodiesOf(attrs)) *body = nullptr;
  return attrs;
}

// Adds the op that stands for all of `ops`.
Values AddMerged(const Ops& ops, Values operands, Value trip) {
  Builder& builder = trip.builder();
  builder.set_origin(MergedOrigin(ops));
  if (absl::c_all_of(ops, [](const Op* op) { return op->Is<op::Constant>(); }))
    return {AddConstants(ops, trip)};
  OpAttrs attrs = WithoutBodies(ops[0]->attrs);
  for (const Op* op : ops) {
    if (WithoutBodies(op->attrs) != attrs ||
        op->origin.role != ops[0]->origin.role)
      return Mismatch(builder);
  }
  const std::vector<GraphRef*> places = BodiesOf(attrs);
  for (size_t i = 0; i < places.size(); ++i) {
    std::vector<GraphRef> bodies;
    for (const Op* op : ops) bodies.push_back(BodiesOf(op->attrs)[i]);
    absl::StatusOr<Graph> merged = MergedBody(bodies);
    if (!merged.ok()) return Mismatch(builder);
    *places[i] = std::make_shared<Graph>(*std::move(merged));
  }
  if (!places.empty()) operands.push_back(trip);
  return builder.AddMulti(std::move(attrs), operands);
}

class Merger {
 public:
  Merger(const Graph& graph, const std::vector<const Op*>& work, LayerRun run)
      : graph_(graph),
        work_(work),
        run_(run),
        footprint_(graph, 0),
        positions_(graph.ops().size()),
        results_(run.size) {
    for (size_t i = 0; i < work.size(); ++i) positions_[work[i]->id] = i;
    trip_ = builder_.Input("", {DType::kI64, {}});
  }

  std::optional<MergedLayers> Run() && {
    for (size_t at = 0; at < run_.size && builder_.ok(); ++at) {
      Ops ops;
      for (size_t i = run_.first + at; i < run_.end(); i += run_.size)
        ops.push_back(work_[i]);
      results_[at] = AddWithOperands(ops);
    }
    for (size_t i = run_.end(); i < work_.size(); ++i) {
      for (const ValueId root : footprint_.ReadsOf(*work_[i])) Keep(root);
    }
    for (const Output& output : graph_.outputs()) {
      for (const ValueId root : footprint_.roots(output.value)) Keep(root);
    }
    return builder_.ok() ? Finish() : std::nullopt;
  }

 private:
  struct Place {
    size_t layer = 0;
    size_t op = 0;
    size_t result = 0;
    bool operator==(const Place&) const = default;
  };

  // Where a value is made, if that is within the run.
  std::optional<Place> PlaceOf(ValueId id) const {
    const Op& op = graph_.producer(id);
    const std::optional<size_t>& at = positions_[op.id];
    if (!at || *at < run_.first || *at >= run_.end()) return std::nullopt;
    return Place{(*at - run_.first) / run_.size, (*at - run_.first) % run_.size,
                 static_cast<size_t>(id.index() - op.results[0].index())};
  }

  bool ComesBefore(ValueId id) const {
    return absl::c_none_of(footprint_.roots(id), [&](ValueId root) {
      return PlaceOf(root).has_value();
    });
  }

  ValueId LastOf(const Place& place) const {
    return work_[run_.end() - run_.size + place.op]->results[place.result];
  }

  // Whether each of `ids` is one result of one op, in consecutive layers from
  // 0.
  std::optional<Place> InEachLayer(absl::Span<const ValueId> ids) const {
    const std::optional<Place> first = PlaceOf(ids[0]);
    for (size_t i = 0; first && i < ids.size(); ++i) {
      if (PlaceOf(ids[i]) != Place{i, first->op, first->result})
        return std::nullopt;
    }
    return first;
  }

  Values AddWithOperands(const Ops& ops) {
    Values operands;
    for (const Op* op : ops) {
      if (op->operands.size() != ops[0]->operands.size())
        return Mismatch(builder_);
    }
    for (size_t i = 0; i < ops[0]->operands.size() && builder_.ok(); ++i) {
      Ids ids;
      for (const Op* op : ops) ids.push_back(op->operands[i]);
      auto found = merged_.find(ids);
      if (found == merged_.end())
        found = merged_.emplace(ids, Merge(ids)).first;
      operands.push_back(found->second);
    }
    return builder_.ok() ? AddMerged(ops, operands, trip_) : Values();
  }

  Value Merge(const Ids& ids) {
    if (const std::optional<Place> own = InEachLayer(ids))
      return results_[own->op][own->result];
    if (const std::optional<Place> earlier =
            InEachLayer(absl::MakeSpan(ids).subspan(1));
        earlier && ComesBefore(ids[0]) &&
        graph_.type(ids[0]) == graph_.type(ids[1]))
      return Carry(ids[0], LastOf(*earlier));
    Ops ops;
    for (const ValueId id : ids) ops.push_back(&graph_.producer(id));
    // Views go inside, where the lowering can see them.
    const bool is_copied = IsView(ops[0]->attrs) || ops[0]->Is<op::Constant>();
    if (!is_copied && std::cmp_equal(absl::c_count(ids, ids[0]), ids.size()) &&
        ComesBefore(ids[0]))
      return fixed_
          .emplace_back(ids[0], builder_.Input("", graph_.type(ids[0])))
          .second;
    const size_t result = ids[0].index() - ops[0]->results[0].index();
    for (size_t i = 0; i < ids.size(); ++i) {
      if (positions_[ops[i]->id] || ops[i]->Is<op::Input>() ||
          ops[i]->Is<op::Get>() || result >= ops[i]->results.size() ||
          ops[i]->results[result] != ids[i])
        Mismatch(builder_);
    }
    const Values results = builder_.ok() ? AddWithOperands(ops) : Values();
    return results.empty() ? trip_ : results[result];
  }

  Value Carry(ValueId start, ValueId last) {
    if (footprint_.is_remote(last) || IsCache(graph_, start))
      Mismatch(builder_);
    return carried_
        .emplace_back(MergedLayers::Carried{start, last},
                      builder_.Input("", graph_.type(last)))
        .second;
  }

  // Only the last layer's results can be read after the loop.
  void Keep(ValueId root) {
    const std::optional<Place> place = PlaceOf(root);
    if (!place || absl::c_any_of(carried_, [&](const auto& one) {
          return one.first.last == root;
        }))
      return;
    if (place->layer + 1 < run_.count || footprint_.is_remote(root))
      Mismatch(builder_);
    carried_.emplace_back(MergedLayers::Carried{{}, root},
                          builder_.Input("", graph_.type(root)));
  }

  // Puts the inputs in the order that a loop wants.
  std::optional<MergedLayers> Finish() {
    MergedLayers merged{.origin = {"layers", "Loop", OpRole::kLayerLoop}};
    Values inputs = {trip_};
    builder_.set_origin(merged.origin);
    builder_.AddOutput("", Full(builder_, Scalar::FromInt(DType::kBool, 1)));
    for (const auto& [carried, input] : carried_) {
      const Place place = PlaceOf(carried.last).value_or(Place());
      builder_.AddOutput("", results_[place.op][place.result]);
      merged.carried.push_back(carried);
      inputs.push_back(input);
    }
    for (const auto& [id, input] : fixed_) {
      merged.fixed.push_back(id);
      inputs.push_back(input);
    }
    Builder body;
    std::map<ValueId, Value> ordered;
    for (const Value input : inputs)
      ordered[input.id()] = body.Input("", input.type());
    Values args;
    for (const auto& [id, arg] : ordered) args.push_back(arg);
    for (const Value output : Inline(body, builder_.graph(), args))
      body.AddOutput("", output);
    absl::StatusOr<Graph> finished = body.Finish();
    if (!finished.ok()) return std::nullopt;
    merged.body = *std::move(finished);
    return merged;
  }

  const Graph& graph_;
  const std::vector<const Op*>& work_;
  const LayerRun run_;
  const Footprint footprint_;
  IdVector<OpId, std::optional<size_t>> positions_;  // In `work_`.
  Builder builder_;
  Value trip_;
  std::vector<Values> results_;  // Of each op of a layer.
  std::map<Ids, Value> merged_;
  // Each with the body's input for it.
  std::vector<std::pair<MergedLayers::Carried, Value>> carried_;
  std::vector<std::pair<ValueId, Value>> fixed_;
};

}  // namespace

std::optional<MergedLayers> MergeLayers(const Graph& graph,
                                        const std::vector<const Op*>& work,
                                        LayerRun run) {
  return Merger(graph, work, run).Run();
}

}  // namespace tilewright
