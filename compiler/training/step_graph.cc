#include "compiler/training/step_graph.h"

#include <algorithm>
#include <utility>

#include "compiler/training/losses.h"
#include "compiler/training/reach.h"
#include "compiler/training/update.h"
#include "ir/compose.h"
#include "ir/inline.h"
#include "optimizer/rounder.h"
#include "support/text.h"
#include "transforms/autodiff/autodiff.h"
#include "transforms/control.h"
#include "transforms/precision/widen.h"

namespace tilewright {
namespace {

using Kind = Anchor::Kind;
using Extra = TrainingSetup::Extra;

Value Int(Value like, int64_t value) {
  return Full(like.builder(), Scalar::FromInt(like.dtype(), value));
}

// One trip needs no loop.
void Repeat(int64_t trips, Values& values,
            absl::FunctionRef<void(Value, Values&)> body) {
  Builder& builder = values.front().builder();
  if (trips > 1) return AddLoop(builder, trips, values, body);
  body(Full(builder, Scalar::FromInt(DType::kI64, 0)), values);
}

// The leading axes of one replica's result for an anchor.
Dims LeadingAxes(const Anchor& anchor, const TrainingOptions& options) {
  if (anchor.kind == Kind::kFinal || anchor.kind == Kind::kSum) return {};
  Dims axes;
  for (const int64_t size : {options.batches_per_step /
                                 (anchor.kind == Kind::kEveryN ? anchor.n : 1),
                             options.accumulation}) {
    if (size > 1) axes.push_back(size);
  }
  return axes;
}

// The first node that computes with a value, or with a view of it.
std::string FirstReader(const Graph& graph, ValueId value) {
  while (!graph.users(value).empty()) {
    const Op& user = graph.op(graph.users(value).front());
    if (!IsView(user.attrs)) return user.origin.node;
    value = user.results[0];
  }
  return "";
}

// Every loop takes one list of values: the state, the feeds, the losses, the
// anchors, and within a batch its number and the sums of the gradients.
class StepBuilder {
 public:
  StepBuilder(const TrainingSetup& setup, const ForwardGraph& forward,
              std::vector<std::string> wanted)
      : setup_(setup),
        options_(setup.options),
        forward_(forward),
        wanted_(std::move(wanted)) {}

  absl::StatusOr<StepGraph> Build(StepShapes shapes) {
    StepGraph step{.prediction = TypeOf(PredictionOf(options_.loss))};
    const auto variables =
        absl::MakeSpan(forward_.graph.inputs()).last(setup_.variables.size());
    ABSL_ASSIGN_OR_RETURN(
        reached_, FindReached(forward_.graph, forward_.graph.outputs()[0].value,
                              variables.first(trained())));
    for (const ValueId weight : variables.first(trained()))
      sent_.push_back(setup_.SentType(FirstReader(forward_.graph, weight)));
    Builder builder;
    Values all;
    const std::vector<NamedType> state = setup_.DeviceState();
    for (const auto& [name, type] : state)
      all.push_back(builder.Input(name, type, InputRole::kState));
    auto add_slots = [&](const std::string& name, const TensorType& type,
                         int64_t slots) {
      all.push_back(
          builder.Input(name, {type.dtype, Join({{slots}, type.shape})}));
    };
    for (const auto& [name, type] : shapes.inputs) {
      feeds_[name] = all.size();
      add_slots(name, type, options_.micro_batches_of_replica());
    }
    if (const std::optional<std::string> name = TruthOf(options_.loss)) {
      ABSL_ASSIGN_OR_RETURN(
          const TensorType type,
          TruthType(options_.loss, step.prediction, shapes.truth));
      shapes.truth = type.shape;
      truth_ = all.size();
      add_slots(*name, type, options_.micro_batches_of_replica());
    }
    step.shapes = std::move(shapes);

    losses_ = all.size();
    const TensorType loss{WideType(step.prediction.dtype), {}};
    add_slots("loss", loss, options_.micro_batches_of_replica());
    step.blanks.push_back(all.back().type());
    for (const AnchorTarget& target : setup_.anchors) {
      const TensorType type = target.kind == AnchorTarget::Kind::kLoss
                                  ? loss
                                  : TypeOf(target.tensor);
      if (type.elements() == 0 ||
          (target.kind == AnchorTarget::Kind::kGradient &&
           !IsFloat(type.dtype))) {
        return Invalid("the anchor ", Quoted(target.name), " would be of ",
                       type);
      }
      const Dims leading = LeadingAxes(target.anchor, options_);
      const Dims replicas =
          options_.replicas > 1 ? Dims{options_.replicas} : Dims();
      step.anchor_shapes.push_back(Join({leading, replicas, type.shape}));
      builder.set_origin({target.name, "Anchor"});
      if (target.anchor.kind == Kind::kSum) {
        all.push_back(
            Full(builder, Scalar::FromInt(DType::kF32, 0), type.shape));
      } else {
        add_slots(target.name, type, Product(leading));
        step.blanks.push_back(all.back().type());
      }
    }

    builder.set_origin(BatchLoop());
    Repeat(options_.batches_per_step, all,
           [&](Value batch, Values& values) { AddBatch(batch, values); });
    for (size_t i = 0; i < state.size(); ++i)
      builder.AddOutput(state[i].name, all[i]);
    builder.AddOutput("loss", all[losses_]);
    for (size_t i = 0; i < setup_.anchors.size(); ++i) {
      builder.AddOutput(setup_.anchors[i].name, all[losses_ + 1 + i]);
    }
    ABSL_ASSIGN_OR_RETURN(step.graph, builder.Finish());
    return step;
  }

 private:
  size_t PositionOf(const std::string& tensor) const {
    return std::ranges::find(wanted_, tensor) - wanted_.begin();
  }
  const TensorType& TypeOf(const std::string& tensor) const {
    return forward_.graph.type(
        forward_.graph.outputs()[PositionOf(tensor)].value);
  }
  int64_t trained() const { return std::ssize(setup_.optimizer.weights()); }

  size_t VariableNamed(const std::string& name) const {
    return std::ranges::find(setup_.variables, name, &Initializer::name) -
           setup_.variables.begin();
  }

  void AddBatch(Value batch, Values& all) const {
    const Values before = all;
    BatchResult result{
        .gradients = options_.accumulation == 1
                         ? AddMicroBatch(batch, Int(batch, 0), all)
                         : AddAccumulation(batch, all),
        .reached = reached_,
        .sent = sent_};
    for (const std::string& name : forward_.updated) {
      if (!setup_.IsFrozen(name))
        result.statistics.push_back(VariableNamed(name));
    }
    AddUpdate(setup_, result, before, all);
  }

  // The variables as the forward pass reads them.
  Values ReadVariables(const Values& all) const {
    Values variables(all.begin(), all.begin() + std::ssize(setup_.variables));
    if (!setup_.precision) return variables;
    const DType narrow = ActivationType(*setup_.precision);
    const std::vector<NamedType>& state = setup_.optimizer.state();
    Rounder rounder(RoundingKey(setup_, all, Rounding::kOfFactors));
    for (int64_t i = 0; i < std::ssize(variables); ++i) {
      Value& x = variables[i];
      const std::string& name = setup_.variables[i].name;
      x.builder().set_origin({name, "Cast"});
      const auto master =
          std::ranges::find(state, "master:" + name, &NamedType::name);
      if (x.dtype() != narrow && master != state.end())
        x = all[variables.size() + (master - state.begin())];
      // Otherwise the precision's pass rounds those that products take.
      if (options_.stochastic_rounding && i < trained() &&
          x.dtype() == DType::kF32 && x.rank() > 1)
        x = rounder.Round(x, narrow);
      x = Cast(x, Widened(x.dtype()));
    }
    return variables;
  }

  // Gives the sums of the gradients.
  Values AddAccumulation(Value batch, Values& all) const {
    Builder& builder = batch.builder();
    builder.set_origin(MicroBatchLoop());
    const int64_t end = std::ssize(all);
    all.push_back(batch);
    for (int64_t i = 0; i < trained(); ++i) {
      const DType type = WideType(all[i].dtype());
      all.push_back(Full(builder, Scalar::FromInt(type, 0), all[i].shape()));
    }
    Repeat(options_.accumulation, all, [&](Value micro_batch, Values& values) {
      const Values gradients = AddMicroBatch(values[end], micro_batch, values);
      for (int64_t i = 0; i < trained(); ++i) {
        micro_batch.builder().set_origin(
            {setup_.variables[i].name, "Accumulate"});
        Value& sum = values[end + 1 + i];
        sum = AddGradient(sum, Cast(gradients[i], sum.dtype()));
      }
    });
    Values sums(all.begin() + end + 1, all.end());
    all.resize(end);
    return sums;
  }

  // Gives the gradients of the trained weights.
  Values AddMicroBatch(Value batch, Value micro_batch, Values& all) const {
    Builder& builder = batch.builder();
    const Value slot = batch * Int(batch, options_.accumulation) + micro_batch;
    auto receive = [&](const std::string& name, size_t position) {
      builder.set_origin({name, "Input"});
      return builder.Add(op::Receive(), {all[position], slot});
    };
    Value& counter = all[setup_.IndexOf(Extra::kRandomCounter)];
    // Micro-batches count in the order of the feeds, whoever takes them.
    const Value number =
        options_.replicas == 1
            ? counter
            : counter + Cast(ReplicaOf(setup_, all), counter.dtype());
    Values inputs = {
        Apply(Fn::kRandom, {all[setup_.IndexOf(Extra::kSeed)], number})};
    counter = counter + Int(counter, options_.replicas);
    const Graph& graph = forward_.graph;
    while (inputs.size() + setup_.variables.size() < graph.inputs().size()) {
      const std::string& name = graph.input_name(graph.inputs()[inputs.size()]);
      const Value feed = receive(name, feeds_.at(name));
      inputs.push_back(setup_.precision ? Cast(feed, Widened(feed.dtype()))
                                        : feed);
    }
    const Values variables = ReadVariables(all);
    inputs.insert(inputs.end(), variables.begin(), variables.end());
    const Values outputs = setup_.precision
                               ? InlineWidened(builder, graph, inputs)
                               : Inline(builder, graph, inputs);

    std::optional<Value> truth;
    if (const std::optional<std::string> name = TruthOf(options_.loss))
      truth = receive(*name, truth_);
    const Value loss = BuildLoss(options_.loss, outputs[0], truth);
    const Value scale = all[setup_.IndexOf(Extra::kLossScale)];
    const bool scales = setup_.scaling.scales();
    Values sources(variables.begin(), variables.begin() + trained());
    for (const AnchorTarget& target : setup_.anchors) {
      if (target.kind == AnchorTarget::Kind::kGradient)
        sources.push_back(outputs[PositionOf(target.tensor)]);
    }
    const Value scaled = scales ? loss * Cast(scale, loss.dtype()) : loss;
    absl::StatusOr<Values> found =
        builder.ok() ? Gradients(scaled, sources) : builder.status();
    builder.Fail(found.status());
    Values gradients = std::move(found).value_or(sources);

    builder.set_origin({"loss", "Output"});
    all[losses_] = builder.Add(op::Send(), {all[losses_], slot, loss});
    auto next_gradient = gradients.begin() + trained();
    for (size_t i = 0; i < setup_.anchors.size(); ++i) {
      const AnchorTarget& target = setup_.anchors[i];
      builder.set_origin({target.name, "Anchor"});
      Value value = loss;
      if (target.kind == AnchorTarget::Kind::kGradient) {
        value = *next_gradient++;
        if (scales) value = Unscaled(value, 1 / scale);
      } else if (target.kind == AnchorTarget::Kind::kTensor) {
        value = outputs[PositionOf(target.tensor)];
      }
      if (target.kind != AnchorTarget::Kind::kLoss)
        value = Cast(value, TypeOf(target.tensor).dtype);
      Value& result = all[losses_ + 1 + i];
      result = Record(target.anchor, result, value, batch, micro_batch);
    }
    for (size_t i = 0; i < forward_.updated.size(); ++i) {
      if (setup_.IsFrozen(forward_.updated[i])) continue;
      Value& variable = all[VariableNamed(forward_.updated[i])];
      variable = Cast(outputs[wanted_.size() + i], variable.dtype());
    }
    gradients.resize(trained());
    return gradients;
  }

  Value Record(const Anchor& anchor, Value result, Value value, Value batch,
               Value micro_batch) const {
    if (anchor.kind == Kind::kSum) return result + Cast(value, DType::kF32);
    const bool is_final = anchor.kind == Kind::kFinal;
    const int64_t every = is_final ? options_.batches_per_step
                          : anchor.kind == Kind::kEveryN ? anchor.n
                                                         : 1;
    const Value slot = is_final ? Int(batch, 0)
                                : batch / Int(batch, every) *
                                          Int(batch, options_.accumulation) +
                                      micro_batch;
    Value wanted = Equal(batch % Int(batch, every), Int(batch, every - 1));
    if (is_final)
      wanted =
          wanted & Equal(micro_batch, Int(batch, options_.accumulation - 1));
    if (every > 1 || (is_final && options_.accumulation > 1))
      return SendIf(wanted, result, slot, value);
    return result.builder().Add(op::Send(), {result, slot, value});
  }

  const TrainingSetup& setup_;
  const TrainingOptions& options_;
  const ForwardGraph& forward_;
  std::vector<std::string> wanted_;  // The forward graph's outputs.
  std::vector<bool> reached_;        // For each trained weight.
  std::vector<DType> sent_;
  // Positions in the carried list. The anchors follow the losses.
  std::map<std::string, size_t> feeds_;
  size_t truth_ = 0;
  size_t losses_ = 0;
};

}  // namespace

absl::StatusOr<StepGraph> BuildStepGraph(const TrainingSetup& setup,
                                         StepShapes shapes) {
  ForwardRequest request{.outputs = {PredictionOf(setup.options.loss)},
                         .training_mode = setup.options.training_mode};
  for (const auto& [name, type] : shapes.inputs)
    request.bindings[name] = {type};
  for (const Initializer& variable : setup.variables)
    request.variables.push_back(variable.name);
  for (const AnchorTarget& target : setup.anchors) {
    if (target.kind != AnchorTarget::Kind::kLoss &&
        std::ranges::count(request.outputs, target.tensor) == 0) {
      request.outputs.push_back(target.tensor);
    }
  }
  ABSL_ASSIGN_OR_RETURN(const ForwardGraph forward,
                        setup.trainable.Import(request));
  return StepBuilder(setup, forward, request.outputs).Build(std::move(shapes));
}

}  // namespace tilewright
