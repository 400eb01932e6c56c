#include "transforms/slicing/loop_builder.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "ir/compose.h"
#include "ir/inline.h"
#include "support/arithmetic.h"
#include "transforms/control.h"
#include "transforms/fuse_elementwise.h"
#include "transforms/simplify_views.h"

namespace tilewright::slicing {
namespace {

using Place = Counterparts::Place;

class LoopBuilder {
 public:
  LoopBuilder(const Analysis& analysis, const LoopPlan& plan,
              Counterparts& outer, const std::map<ValueId, Value>& destinations)
      : analysis_(analysis),
        graph_(analysis.graph()),
        plan_(plan),
        nodes_(plan.region.nodes),
        outer_(outer),
        destinations_(destinations),
        inner_(
            graph_, body_,
            [this](ValueId root, Place place) { return Inside(root, place); }),
        trip_(body_.Input("", {DType::kI64, {}})),
        slices_(nodes_.size()) {}

  std::map<ValueId, Value> Run() && {
    for (int i = 0; i < std::ssize(nodes_); ++i) {
      if (nodes_[i].dimension != nullptr && !IsView(nodes_[i].op->attrs) &&
          !nodes_[i].op->Is<op::Load>())
        Compute(i);
      if (nodes_[i].is_sink && !HasDestination(nodes_[i])) Sink(i);
    }
    // Last, since they may overwrite what the others load.
    for (int i = 0; i < std::ssize(nodes_); ++i) {
      if (nodes_[i].is_sink && HasDestination(nodes_[i])) Sink(i);
    }
    AddLoop();
    std::map<ValueId, Value> results;
    for (const auto& [result, position] : carried_)
      results[result] = operands_[position];
    if (outer_.builder().ok()) FinishSums(results);
    return results;
  }

 private:
  bool HasDestination(const Node& node) const {
    return destinations_.contains(node.op->results[0]);
  }

  // Makes `outside` an operand of the loop, and gives the body's input for it.
  Value Pass(Value outside) {
    operands_.push_back(outside);
    outputs_.push_back(body_.Input("", outside.type()));
    return outputs_.back();
  }
  Value Carry(ValueId result, Value initial) {
    carried_[result] = operands_.size();
    return Pass(initial);
  }
  Value& NextOf(ValueId result) { return outputs_[carried_.at(result)]; }

  Place PlaceOf(const Op& op, size_t operand) const {
    if (!LeavesOffTiles(graph_, op, operand)) return Counterparts::kInBody;
    return op.Is<op::Gather>() ? Counterparts::kAsItLies
                               : Counterparts::kOffTiles;
  }

  Value Inside(ValueId root, Place place) {
    if (const auto found = running_.find(root); found != running_.end())
      return found->second;
    const Op& op = graph_.producer(root);
    if (absl::c_linear_search(plan_.region.followers, op.id))
      return body_.Add(op.attrs, {inner_.Of(op.operands[0])});
    if (place == Counterparts::kInBody && !analysis_.MovesIntoLoops(op))
      return inner_.Of(root);
    if (place == Counterparts::kInBody) {
      Values operands;
      for (size_t i = 0; i < op.operands.size(); ++i)
        operands.push_back(inner_.Of(op.operands[i], PlaceOf(op, i)));
      const Origin reader = body_.origin();
      body_.set_origin(op.origin);
      const Value copy = body_.Add(op.attrs, operands);
      body_.set_origin(reader);
      return copy;
    }
    const Value input = Pass(outer_.Of(root, place));
    return place == Counterparts::kOffTiles ? body_.Add(op::Remote(), {input})
                                            : input;
  }

  Part PartOf(Span span, Rate rate) const {
    return {trip_, span.begin, rate.Of(plan_.step), span.size(), plan_.count};
  }

  // The positions `span` of a node's slice of `value`.
  Value SliceOf(int index, ValueId value, Span span) {
    const Node& node = nodes_[index];
    const size_t which = value.index() - node.op->results[0].index();
    slices_[index].resize(node.op->results.size());
    if (!slices_[index][which].id().valid()) {
      const Origin reader = body_.origin();
      if (node.dimension != nullptr) {
        Compute(index);
      } else {
        const Value whole = inner_.Of(value, Counterparts::kOffTiles);
        slices_[index][which] =
            body_.Add(op::Load{{PartOf(plan_.spans[index], node.rate)
                                    .Of(graph_.type(value).shape, node.axis)}},
                      {whole, trip_});
      }
      body_.set_origin(reader);
    }
    return Slice(slices_[index][which], node.axis,
                 span.begin - plan_.spans[index].begin, span.size());
  }

  Value Operand(const Node& node, size_t i, Span units) {
    const Use& use = node.dimension->uses[i];
    const ValueId value = node.op->operands[i];
    const Place place = PlaceOf(*node.op, i);
    if (use.kind == Use::kCarried)
      return Carry(node.op->results[0], outer_.Of(value, place));
    if (use.kind != Use::kSliced) return inner_.Of(value, place);
    const Node& input = nodes_[node.inputs[i]];
    const Span span = SpanOf(use, units);
    const Value slice = SliceOf(node.inputs[i], value, span);
    if (!use.fill) return slice;
    const bool is_filled =
        (input.dimension == nullptr || input.op->Is<op::Load>()) &&
        use.fill->bits == 0 && use.begin == 0 &&
        use.end == graph_.type(value).shape[use.axis];
    return is_filled ? slice
                     : Masked(slice, use.axis, PartOf(span, input.rate),
                              use.begin, use.end, *use.fill);
  }

  void Compute(int index) {
    const Node& node = nodes_[index];
    const Dimension& dimension = *node.dimension;
    const Span units{plan_.spans[index].begin / dimension.unit,
                     plan_.spans[index].end / dimension.unit};
    if (!IsView(node.op->attrs)) body_.set_origin(node.op->origin);
    Values operands;
    for (size_t i = 0; i < dimension.uses.size(); ++i) {
      if (dimension.uses[i].kind != Use::kAfter)
        operands.push_back(Operand(node, i, units));
    }
    if (body_.ok())
      slices_[index] =
          dimension.build(operands, PartOf(units, node.RateOfDimension()));
    slices_[index].resize(node.op->results.size(), trip_);
  }

  void Sink(int index) {
    const Node& node = nodes_[index];
    const ValueIds& results = node.op->results;
    body_.set_origin(node.op->origin);
    outer_.builder().set_origin(node.op->origin);
    if (node.dimension->kind == Dimension::kSummed)
      return Accumulate(node, slices_[index][0]);
    if (node.dimension->kind == Dimension::kUpdated) {
      NextOf(results[0]) = slices_[index][0];
      return;
    }
    for (const ValueId result : results) {
      const TensorType& type = graph_.type(result);
      const auto given = destinations_.find(result);
      const Span own{0, node.rate.Of(plan_.step)};
      const Value slice = SliceOf(index, result, own);
      const Value whole =
          Carry(result, given != destinations_.end()
                            ? given->second
                            : outer_.builder().Add(op::Blank{type}));
      const Value next = body_.Add(
          op::Store{{PartOf(own, node.rate).Of(type.shape, node.axis)}},
          {whole, slice, trip_});
      NextOf(result) = next;
    }
  }

  // A value for each row of the softmax, shaped to multiply `sums`.
  static Value ByRow(Value factor, Value sums) {
    Dims shape = sums.shape();
    if (factor.elements() != sums.elements()) shape.back() = 1;
    return Cast(Reshape(factor, shape), sums.dtype());
  }

  void Accumulate(const Node& node, Value term) {
    const Op& op = *node.op;
    const ValueId result = op.results[0];
    const TensorType type = TermTypeOf(graph_, op);
    const Value old = Carry(
        result,
        Full(outer_.builder(), IdentityOf(FoldOf(op), type.dtype), type.shape));
    const RunningSoftmax softmax = plan_.softmax.value_or(RunningSoftmax());
    Value kept = old;
    if (const auto found = softmax.corrected.find(op.id);
        found != softmax.corrected.end())
      kept = old * ByRow(found->second ? for_sum_ : for_max_, old);
    const Value next = Apply(FoldOf(op), {kept, Cast(term, type.dtype)});
    NextOf(result) = next;
    if (!node.is_running) return;
    // While a row is all hidden, these keep its weights at zero.
    Value so_far;
    if (op.id == softmax.max) {
      const Scalar lowest =
          Scalar::Lowest(graph_.type(result).dtype).Cast(type.dtype);
      so_far = Max(next, Full(body_, lowest));
      for_max_ = Exp(old - so_far);
    } else {
      so_far = Select(Equal(next, 0), Like(next, 1), next);
      for_sum_ = kept / so_far;
    }
    running_[result] = FinishSum(graph_, op, so_far, {});
  }

  void AddLoop() {
    Builder& builder = outer_.builder();
    for (const Value& output : outputs_) body_.AddOutput("", output);
    absl::StatusOr<Graph> body = body_.Finish();
    for (const auto pass : {SimplifyViews, FuseElementwise}) {
      if (body.ok()) body = pass(*body);
    }
    builder.Fail(body.status());
    if (!body.ok()) return;
    Origin origin = nodes_.back().op->origin;
    origin.role = OpRole::kSliceLoop;
    builder.set_origin(origin);
    tilewright::AddLoop(builder, plan_.count, operands_,
                        [&](Value trip, Values& values) {
                          values.insert(values.begin(), trip);
                          values = Inline(trip.builder(), *body, values);
                        });
  }

  void FinishSums(std::map<ValueId, Value>& results) {
    const RunningSoftmax softmax = plan_.softmax.value_or(RunningSoftmax());
    const Value totals = softmax.sum.valid()
                             ? results.at(graph_.op(softmax.sum).results[0])
                             : Value();
    for (const Node& node : nodes_) {
      if (!node.is_sink || node.dimension->kind != Dimension::kSummed) continue;
      outer_.builder().set_origin(node.op->origin);
      Value& sum = results.at(node.op->results[0]);
      // Gives NaN for a row that is all hidden, as the model does.
      if (const auto found = softmax.corrected.find(node.op->id);
          found != softmax.corrected.end() && found->second &&
          !softmax.guards_hidden_rows)
        sum = sum * ByRow(Apply(Fn::kDiv, {totals, totals}), sum);
      Values after;
      for (size_t i = 0; i < node.inputs.size(); ++i) {
        if (node.dimension->uses[i].kind == Use::kAfter)
          after.push_back(outer_.Of(node.op->operands[i]));
      }
      sum = FinishSum(graph_, *node.op, sum, after);
    }
  }

  const Analysis& analysis_;
  const Graph& graph_;
  const LoopPlan& plan_;
  const std::vector<Node>& nodes_;
  Counterparts& outer_;
  const std::map<ValueId, Value>& destinations_;
  Builder body_;
  Counterparts inner_;
  const Value trip_;
  std::vector<Values> slices_;  // By node and result.
  Values operands_;             // Of the loop, and then its results.
  Values outputs_;              // Of the body, by operand.
  std::map<ValueId, size_t> carried_;
  std::map<ValueId, Value> running_;
  // What corrects the earlier trips' sums for the new max, and for the new sum
  // too.
  Value for_max_;
  Value for_sum_;
};

}  // namespace

Value Counterparts::Of(ValueId value, Place place) {
  // With a stack of its own, as chains of views can be long.
  std::vector<ValueId> missing = {value};
  while (!missing.empty()) {
    const ValueId next = missing.back();
    const Op& op = graph_.producer(next);
    if (known_.contains({next, place})) {
      missing.pop_back();
      continue;
    }
    if (!IsView(op.attrs)) {
      const Value root = of_root_(next, place);
      known_[{next, place}] = root;
      continue;
    }
    Values operands;
    for (const ValueId operand : op.operands) {
      if (const auto found = known_.find({operand, place});
          found != known_.end()) {
        operands.push_back(found->second);
      } else {
        missing.push_back(operand);
      }
    }
    if (operands.size() < op.operands.size()) continue;
    const Origin reader = builder_.origin();
    builder_.set_origin(op.origin);
    known_[{next, place}] = builder_.Add(op.attrs, operands);
    builder_.set_origin(reader);
  }
  return known_.at({value, place});
}

std::map<ValueId, Value> AddSliceLoop(
    const Analysis& analysis, const LoopPlan& plan, Counterparts& outer,
    const std::map<ValueId, Value>& destinations) {
  return LoopBuilder(analysis, plan, outer, destinations).Run();
}

}  // namespace tilewright::slicing
