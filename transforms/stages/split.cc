#include "transforms/stages/split.h"

#include <algorithm>
#include <deque>
#include <numeric>
#include <utility>

#include "ir/inline.h"
#include "transforms/memory/evict.h"
#include "transforms/stages/parts_of_step.h"
#include "transforms/stages/piece.h"

namespace tilewright {
namespace {

constexpr int kNowhere = -1;
// A smaller constant may as well be in each of a stage's loops.
constexpr int64_t kSharedConstantBytes = 4096;
// What lies deeper in a forward pass is stashed, which bounds the recursion.
constexpr int kMaxRecomputedDepth = 1500;

// What the graph and its loops' bodies share.
struct Context {
  const Cuts& cuts;
  Stages& result;
  int chips = 0;
  int64_t channels = 0;
  std::vector<bool> recomputes = std::vector<bool>(chips);
};

// Splits one graph into parts. Without skew, there is one for each chip. With
// it, they are in the order that a micro-batch visits them: the forward pieces
// of the chips, of which the last does its backward pass too, and then the
// other backward pieces, down to chip 0's.
class Level {
 public:
  Level(const Graph& graph, Context& context, bool skews,
        std::vector<bool> recomputes = {})
      : graph_(graph),
        context_(context),
        skews_(skews),
        recomputes_(std::move(recomputes)),
        kinds_(PartsOfStep(graph)),
        parts_(skews ? 2 * context.chips - 1 : context.chips),
        values_(graph.value_count()) {
    recomputes_.resize(context.chips);
  }

  // The inputs at positions from `first` to `carried` are overwritten by the
  // outputs there, so each has one home. Gives nothing if the graph can't be
  // skewed.
  absl::StatusOr<std::vector<Piece>> Split(int64_t first, int64_t carried) {
    for (int64_t i = first; i < carried; ++i)
      values_[graph_.inputs()[i]].has_one_home = true;
    for (const Op& op : graph_.ops()) ABSL_RETURN_IF_ERROR(Visit(op));
    for (int64_t i = first; i < std::ssize(graph_.outputs()); ++i) {
      const ValueId output = graph_.outputs()[i].value;
      int part = i < carried ? values_[graph_.inputs()[i]].home : kNowhere;
      if (part == kNowhere) part = std::max(values_[output].nearest, 0);
      if (i < carried) On(part, graph_.inputs()[i]);
      parts_[part].builder.AddOutput(graph_.outputs()[i].name,
                                     On(part, output));
      parts_[part].piece.gives.push_back(i);
    }
    std::vector<Piece> pieces;
    for (Part& part : parts_) {
      for (const ValueId stashed : part.piece.stashes)
        part.builder.AddOutput("", part.has.at(stashed));
      ABSL_ASSIGN_OR_RETURN(part.piece.graph, part.builder.Finish());
      if (is_valid_) pieces.push_back(std::move(part.piece));
    }
    return pieces;
  }

 private:
  struct Part {
    Builder builder;
    Piece piece;
    absl::flat_hash_map<ValueId, Value> has;
  };
  struct Known {
    bool has_one_home = false;
    int home = kNowhere;
    // The part that has the largest of the tensors that it is made from, the
    // size of that, and the last part that has any of them.
    int nearest = kNowhere;
    int64_t bytes = 0;
    int latest = 0;
  };

  int ChipOf(int part) const {
    return std::min(part, 2 * context_.chips - 2 - part);
  }
  int BackwardOf(int chip) const {
    return skews_ ? 2 * context_.chips - 2 - chip : chip;
  }

  void Settle(ValueId value, int part) {
    Known& known = values_[value];
    known.home = known.nearest = known.latest = part;
    known.bytes = graph_.type(value).packed_bytes();
  }

  absl::Status Visit(const Op& op) {
    if (SpansStages(op)) return VisitLoop(op);
    Known from;
    for (const ValueId operand : op.operands) {
      const Known& known = values_[operand];
      if (known.bytes > from.bytes)
        std::tie(from.nearest, from.bytes) =
            std::tie(known.nearest, known.bytes);
      from.latest = std::max(from.latest, known.latest);
    }
    const StepPart kind = kinds_[op.id];
    if (kind == StepPart::kFloating) {
      for (const ValueId result : op.results) {
        if (!op.Is<op::Input>()) values_[result] = from;
      }
      return absl::OkStatus();
    }
    const auto stage = context_.cuts.stage_of_node.find(op.origin.node);
    int part =
        stage != context_.cuts.stage_of_node.end() && kind != StepPart::kUpdate
            ? stage->second
            : ChipOf(std::max(from.nearest, 0));
    if (kind != StepPart::kForward) part = BackwardOf(part);
    if (skews_) part = std::max(part, from.latest);
    Copy(part, op, op.origin);
    for (const ValueId result : op.results) Settle(result, part);
    return parts_[part].builder.status();
  }

  absl::Status VisitLoop(const Op& op) {
    const auto& [trips, body] = *op.As<op::Loop>();
    const int64_t carried = std::ssize(body->outputs());
    const bool is_micro = op.origin.role == OpRole::kMicroBatchLoop;
    (is_micro ? context_.result.micro_batches : context_.result.batches) =
        trips.value_or(1);
    auto delay = [&](int chip) {
      return int64_t{2} * (context_.chips - 1 - chip);
    };
    ABSL_ASSIGN_OR_RETURN(std::vector<Piece> pieces,
                          Level(*body, context_, is_micro).Split(1, carried));
    std::vector<bool> recomputes(context_.chips);
    for (int chip = 0; is_micro && !pieces.empty() && chip < context_.chips;
         ++chip) {
      int64_t bytes = 0;
      for (const ValueId stashed : pieces[chip].stashes)
        bytes += body->type(stashed).packed_bytes();
      // The micro-batch that is at work needs as much again.
      recomputes[chip] =
          bytes > 0 &&
          bytes * (std::min(delay(chip) + 1, trips.value_or(1)) + 1) >
              context_.cuts.stash_budgets[chip];
    }
    if (std::ranges::count(recomputes, true) > 0) {
      context_.recomputes = recomputes;
      ABSL_ASSIGN_OR_RETURN(
          pieces, Level(*body, context_, true, recomputes).Split(1, carried));
    }
    if (pieces.empty()) {
      context_.result.overlap = false;
      ABSL_ASSIGN_OR_RETURN(pieces,
                            Level(*body, context_, false).Split(1, carried));
    }
    // Every chip must have its operands before any starts the loop.
    for (int part = 0; part < std::ssize(pieces); ++part) {
      for (const ValueId taken : pieces[part].takes) {
        const auto input = std::ranges::lower_bound(body->inputs(), taken);
        // A backward piece takes a changing input only from its stash.
        const bool is_stashed =
            part >= context_.chips &&
            std::ranges::count(pieces[ChipOf(part)].stashes, taken) > 0;
        if (input != body->inputs().begin() && input != body->inputs().end() &&
            *input == taken && !is_stashed)
          On(ChipOf(part), op.operands[input - body->inputs().begin()]);
      }
    }
    for (int chip = 0; chip < context_.chips; ++chip) {
      const bool has_two =
          std::ssize(pieces) > context_.chips && delay(chip) > 0;
      const StageLoop stage{
          &op, &pieces[chip],
          has_two ? &pieces[pieces.size() - 1 - chip] : nullptr,
          has_two ? delay(chip) : 0, context_.cuts.tiles};
      for (const auto& [position, value] :
           AddStageLoop(parts_[chip].builder, stage,
                        [&](size_t i) { return On(chip, op.operands[i]); })) {
        parts_[chip].has[op.results[position - 1]] = value;
        Settle(op.results[position - 1], chip);
      }
      ABSL_RETURN_IF_ERROR(parts_[chip].builder.status());
    }
    return absl::OkStatus();
  }

  void Copy(int at, const Op& op, Origin origin) {
    Values operands;
    for (const ValueId operand : op.operands)
      operands.push_back(On(at, operand));
    Part& part = parts_[at];
    part.builder.set_origin(std::move(origin));
    Values results = part.builder.AddMulti(op.attrs, operands);
    results.resize(op.results.size(), {&part.builder, ValueId()});
    for (size_t i = 0; i < results.size(); ++i)
      part.has[op.results[i]] = results[i];
  }

  Value Take(int at, ValueId value) {
    Part& part = parts_[at];
    const Op& producer = graph_.producer(value);
    part.piece.takes.push_back(value);
    part.builder.set_origin(producer.origin);
    return part.has[value] = part.builder.Input(
               producer.Is<op::Input>() ? graph_.input_name(value) : "",
               graph_.type(value));
  }

  // The value as a part has it, which makes it, takes it or gets it if need be.
  Value On(int at, ValueId value) {
    Part& part = parts_[at];
    if (const auto known = part.has.find(value); known != part.has.end())
      return known->second;
    const Known& known = values_[value];
    const Op& op = graph_.producer(value);
    if (op.Is<op::Input>() && known.has_one_home && known.home == kNowhere)
      Settle(value, at);
    if (op.Is<op::Input>()
            ? !known.has_one_home || known.home == at
            : skews_ && op.Is<op::Constant>() &&
                  graph_.type(value).packed_bytes() > kSharedConstantBytes) {
      return Take(at, value);
    }
    if (known.home != kNowhere) return Bring(at, value);
    Copy(at, op, op.origin);
    return part.has.at(value);
  }

  Value Bring(int to, ValueId value) {
    int from = values_[value].home;
    const int chip = ChipOf(to);
    if (skews_ && from > to) is_valid_ = false;
    if (skews_ && to >= context_.chips && from <= chip) {
      const Op& op = graph_.producer(value);
      if (from == chip && recomputes_[chip] && CanRunAgain(op) &&
          depth_ < kMaxRecomputedDepth) {
        ++depth_;
        Copy(to, op, Recomputed(op.origin));
        --depth_;
        return parts_[to].has.at(value);
      }
      On(chip, value);
      parts_[chip].piece.stashes.push_back(value);
      return Take(to, value);
    }
    // It waits on the chip that made it, and not on the way.
    if (skews_ && to >= context_.chips && from < context_.chips)
      from = BackwardOf(from);
    const Value sent = On(from, value);
    const Origin origin{graph_.producer(value).origin.node, "Transfer"};
    const int64_t channel = context_.channels++;
    for (const int part : {from, to}) parts_[part].builder.set_origin(origin);
    parts_[from].builder.AddMulti(op::Put{channel}, {sent});
    return parts_[to].has[value] =
               parts_[to].builder.Add(op::Get{channel, graph_.type(value)});
  }

  const Graph& graph_;
  Context& context_;
  bool skews_;
  std::vector<bool> recomputes_;  // For each chip.
  IdVector<OpId, StepPart> kinds_;
  std::deque<Part> parts_;
  IdVector<ValueId, Known> values_;
  bool is_valid_ = true;
  int depth_ = 0;
};

// Puts a piece's inputs in the whole graph's order.
absl::StatusOr<StageGraph> Finished(const Graph& whole, const Piece& piece) {
  std::vector<size_t> order(piece.takes.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](size_t i) { return piece.takes[i]; });
  StageGraph stage{.outputs = piece.gives};
  Builder builder;
  Values inputs(order.size());
  for (const size_t i : order) {
    const Op& input = whole.producer(piece.takes[i]);
    builder.set_origin(input.origin);
    inputs[i] = builder.Add(input.attrs);
    stage.inputs.push_back(
        std::ranges::lower_bound(whole.inputs(), piece.takes[i]) -
        whole.inputs().begin());
  }
  const Values outputs = Inline(builder, piece.graph, inputs);
  for (size_t i = 0; i < outputs.size(); ++i)
    builder.AddOutput(piece.graph.outputs()[i].name, outputs[i]);
  ABSL_ASSIGN_OR_RETURN(stage.graph, builder.Finish());
  return stage;
}

}  // namespace

absl::StatusOr<Stages> SplitIntoStages(const Graph& graph, const Cuts& cuts) {
  Stages stages;
  Context context{cuts, stages, static_cast<int>(cuts.stash_budgets.size())};
  ABSL_ASSIGN_OR_RETURN(
      const std::vector<Piece> pieces,
      Level(graph, context, false).Split(0, graph.state_count()));
  for (const Piece& piece : pieces) {
    ABSL_ASSIGN_OR_RETURN(stages.graphs.emplace_back(), Finished(graph, piece));
    stages.graphs.back().recomputes =
        context.recomputes[stages.graphs.size() - 1];
  }
  return stages;
}

}  // namespace tilewright
