#include "transforms/stages/piece.h"

#include <algorithm>
#include <map>
#include <optional>

#include "ir/compose.h"
#include "ir/inline.h"
#include "transforms/control.h"

namespace tilewright {
namespace {

Value Int(Builder& builder, int64_t value) {
  return Full(builder, Scalar::FromInt(DType::kI64, value));
}

class LoopAdder {
 public:
  LoopAdder(Builder& builder, const StageLoop& stage)
      : builder_(builder),
        stage_(stage),
        body_(*stage.loop->As<op::Loop>()->body),
        trips_(stage.loop->As<op::Loop>()->trips.value_or(1)),
        delay_(std::min(stage.delay, trips_)),
        slots_(std::min(delay_ + 1, trips_)) {}

  absl::flat_hash_map<int64_t, Value> Add(
      absl::FunctionRef<Value(size_t)> operand) {
    std::vector<const Piece*> pieces = {stage_.forward};
    if (stage_.backward != nullptr) pieces.push_back(stage_.backward);
    for (const Piece* piece : pieces) {
      for (const int64_t position : piece->gives)
        Include(body_.inputs()[position], operand(position));
    }
    builder_.set_origin(stage_.loop->origin);
    for (const ValueId stashed : stage_.forward->stashes) {
      // Rows that the tiles can share out, each with a slot for each
      // micro-batch.
      const TensorType& type = body_.type(stashed);
      int64_t rows = std::min(type.elements(), stage_.tiles);
      while (type.elements() % rows != 0) --rows;
      rings_[stashed] = values_.size();
      values_.push_back(Full(builder_, Scalar::FromInt(type.dtype, 0),
                             {rows, slots_, type.elements() / rows}));
    }

    for (const Piece* piece : pieces) {
      for (const ValueId taken : piece->takes) {
        if (positions_.contains(taken) || rings_.contains(taken) ||
            taken == body_.inputs()[0])
          continue;
        const Op& producer = body_.producer(taken);
        if (producer.Is<op::Constant>()) builder_.set_origin(producer.origin);
        Include(taken,
                producer.Is<op::Constant>()
                    ? builder_.Add(producer.attrs)
                    : operand(std::ranges::lower_bound(body_.inputs(), taken) -
                              body_.inputs().begin()));
      }
    }
    Repeat(delay_, 0, std::nullopt);
    Repeat(trips_ - delay_, delay_, 0);
    Repeat(delay_, std::nullopt, trips_ - delay_);
    absl::flat_hash_map<int64_t, Value> results;
    for (const Piece* piece : pieces) {
      for (const int64_t position : piece->gives)
        results[position] = values_[positions_.at(body_.inputs()[position])];
    }
    return results;
  }

 private:
  void Include(ValueId old, Value value) {
    positions_[old] = values_.size();
    values_.push_back(value);
  }

  // Each piece that runs starts from the micro-batch that is given for it.
  void Repeat(int64_t trips, std::optional<int64_t> forward,
              std::optional<int64_t> backward) {
    if (trips == 0) return;
    builder_.set_origin(stage_.loop->origin);
    AddLoop(builder_, trips, values_, [&](Value trip, Values& values) {
      auto from = [&](int64_t first) {
        return first > 0 ? trip + Int(trip.builder(), first) : trip;
      };
      if (forward) Run(*stage_.forward, from(*forward), values);
      if (backward && stage_.backward != nullptr)
        Run(*stage_.backward, from(*backward), values);
    });
  }

  void Run(const Piece& piece, Value micro_batch, Values& values) const {
    Builder& inner = micro_batch.builder();
    const Value slot =
        rings_.empty() ? micro_batch : micro_batch % Int(inner, slots_);
    auto indices = [&](ValueId stashed) {
      inner.set_origin({body_.producer(stashed).origin.node, "Stash"});
      return BroadcastTo(slot, {values[rings_.at(stashed)].dim(0), 1});
    };
    Values inputs;
    for (const ValueId taken : piece.takes) {
      if (&piece == stage_.backward && rings_.contains(taken)) {
        inputs.push_back(Reshape(
            inner.Add(op::Gather(), {values[rings_.at(taken)], indices(taken)}),
            body_.type(taken).shape));
      } else {
        inputs.push_back(taken == body_.inputs()[0]
                             ? micro_batch
                             : values[positions_.at(taken)]);
      }
    }
    const Values outputs = Inline(inner, piece.graph, inputs);
    if (!inner.ok()) return;
    for (size_t i = 0; i < piece.gives.size(); ++i)
      values[positions_.at(body_.inputs()[piece.gives[i]])] = outputs[i];
    for (size_t i = 0; i < piece.stashes.size(); ++i) {
      Value& ring = values[rings_.at(piece.stashes[i])];
      const Value at = indices(piece.stashes[i]);
      ring = inner.Add(op::Scatter(), {ring, at,
                                       Reshape(outputs[piece.gives.size() + i],
                                               {ring.dim(0), 1, ring.dim(2)})});
    }
    inner.set_origin(stage_.loop->origin);
  }

  Builder& builder_;
  const StageLoop& stage_;
  const Graph& body_;
  int64_t trips_;
  int64_t delay_;
  int64_t slots_;
  Values values_;  // The new loops' operands.

  // Positions among them, by values of the original body.
  std::map<ValueId, size_t> positions_;
  std::map<ValueId, size_t> rings_;
};

}  // namespace

absl::flat_hash_map<int64_t, Value> AddStageLoop(
    Builder& builder, const StageLoop& stage,
    absl::FunctionRef<Value(size_t)> operand) {
  return LoopAdder(builder, stage).Add(operand);
}

}  // namespace tilewright
