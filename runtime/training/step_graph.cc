#include "runtime/training/step_graph.h"

#include <algorithm>
#include <utility>

#include "ir/compose.h"
#include "runtime/training/control.h"
#include "runtime/training/losses.h"
#include "runtime/training/reach.h"
#include "support/text.h"
#include "transforms/autodiff/autodiff.h"
#include "transforms/inline_graph.h"

namespace tilewright {
namespace {

using Kind = Anchor::Kind;
using Extra = TrainingSetup::Extra;

Value Int(Value like, int64_t value) {
  return Full(like.builder(), Scalar::FromInt(like.dtype(), value));
}

// The leading axes of an anchor's result.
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

// Every loop carries one list of values: the state, the feeds, the losses, the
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
    Builder builder;
    Values all;
    const std::vector<NamedType> state = setup_.State();
    for (const auto& [name, type] : state)
      all.push_back(builder.Input(name, type));
    auto add_slots = [&](const std::string& name, const TensorType& type,
                         int64_t slots) {
      all.push_back(
          builder.Input(name, {type.dtype, Join({{slots}, type.shape})}));
    };
    for (const auto& [name, type] : shapes.inputs) {
      feeds_[name] = all.size();
      add_slots(name, type, options_.micro_batches());
    }
    if (const std::optional<std::string> name = TruthOf(options_.loss)) {
      ABSL_ASSIGN_OR_RETURN(
          const TensorType type,
          TruthType(options_.loss, step.prediction, shapes.truth));
      shapes.truth = type.shape;
      truth_ = all.size();
      add_slots(*name, type, options_.micro_batches());
    }
    step.shapes = std::move(shapes);

    losses_ = all.size();
    const TensorType loss{
        step.prediction.dtype == DType::kF64 ? DType::kF64 : DType::kF32, {}};
    add_slots("loss", loss, options_.micro_batches());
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
      step.anchor_shapes.push_back(Join({leading, type.shape}));
      builder.set_origin({target.name, "Anchor"});
      if (target.anchor.kind == Kind::kSum) {
        all.push_back(
            Full(builder, Scalar::FromInt(DType::kF32, 0), type.shape));
      } else {
        add_slots(target.name, type, Product(leading));
        step.blanks.push_back(all.back().type());
      }
    }

    builder.set_origin({"batches", "Loop"});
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

  void AddBatch(Value batch, Values& all) const {
    Builder& builder = batch.builder();
    Values gradients;
    if (options_.accumulation == 1) {
      gradients = AddMicroBatch(batch, Int(batch, 0), all);
    } else {
      gradients = AddAccumulation(batch, all);
    }
    const auto own_state = all.begin() + std::ssize(setup_.variables);
    Value& updates = all[setup_.IndexOf(Extra::kUpdates)];
    const UpdateOutputs next = setup_.optimizer.Update(
        builder,
        {.weights = {all.begin(), all.begin() + trained()},
         .gradients = gradients,
         .state = {own_state, own_state + std::ssize(setup_.optimizer.state())},
         .hyper_parameters = all[setup_.IndexOf(Extra::kHyperParameters)],
         .updates = updates});
    // As in PyTorch, a weight with no gradient doesn't even decay.
    for (int64_t i = 0; i < trained(); ++i) {
      if (reached_[i]) all[i] = next.weights[i];
    }
    std::ranges::copy(next.state, own_state);
    builder.set_origin({"batches", "Loop"});
    updates = updates + 1;
  }

  // Gives the mean gradients.
  Values AddAccumulation(Value batch, Values& all) const {
    Builder& builder = batch.builder();
    const Origin origin{"micro-batches", "Loop"};
    builder.set_origin(origin);
    const int64_t end = std::ssize(all);
    all.push_back(batch);
    for (int64_t i = 0; i < trained(); ++i) {
      const DType type =
          all[i].dtype() == DType::kF64 ? DType::kF64 : DType::kF32;
      all.push_back(Full(builder, Scalar::FromInt(type, 0), all[i].shape()));
    }
    Repeat(options_.accumulation, all, [&](Value micro_batch, Values& values) {
      const Values gradients = AddMicroBatch(values[end], micro_batch, values);
      for (int64_t i = 0; i < trained(); ++i) {
        micro_batch.builder().set_origin(
            {setup_.variables[i].name, "Accumulate"});
        Value& sum = values[end + 1 + i];
        sum = sum + Cast(gradients[i], sum.dtype());
      }
    });
    Values means;
    for (int64_t i = 0; i < trained(); ++i) {
      means.push_back(all[end + 1 + i] /
                      static_cast<double>(options_.accumulation));
    }
    all.resize(end);
    return means;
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
    Values inputs = {
        Apply(Fn::kRandom, {all[setup_.IndexOf(Extra::kSeed)], counter})};
    counter = counter + 1;
    const Graph& graph = forward_.graph;
    while (inputs.size() + setup_.variables.size() < graph.inputs().size()) {
      const std::string& name = graph.input_name(graph.inputs()[inputs.size()]);
      inputs.push_back(receive(name, feeds_.at(name)));
    }
    inputs.insert(inputs.end(), all.begin(),
                  all.begin() + std::ssize(setup_.variables));
    const Values outputs = InlineGraph(builder, graph, inputs);

    std::optional<Value> truth;
    if (const std::optional<std::string> name = TruthOf(options_.loss))
      truth = receive(*name, truth_);
    const Value loss = BuildLoss(options_.loss, outputs[0], truth);
    Values sources(all.begin(), all.begin() + trained());
    for (const AnchorTarget& target : setup_.anchors) {
      if (target.kind == AnchorTarget::Kind::kGradient)
        sources.push_back(outputs[PositionOf(target.tensor)]);
    }
    absl::StatusOr<Values> found =
        builder.ok() ? Gradients(loss, sources) : builder.status();
    builder.Fail(found.status());
    Values gradients = std::move(found).value_or(sources);

    builder.set_origin({"loss", "Output"});
    all[losses_] = builder.Add(op::Send(), {all[losses_], slot, loss});
    auto next_gradient = gradients.begin() + trained();
    for (size_t i = 0; i < setup_.anchors.size(); ++i) {
      const AnchorTarget& target = setup_.anchors[i];
      builder.set_origin({target.name, "Anchor"});
      const Value value = target.kind == AnchorTarget::Kind::kLoss ? loss
                          : target.kind == AnchorTarget::Kind::kGradient
                              ? *next_gradient++
                              : outputs[PositionOf(target.tensor)];
      Value& result = all[losses_ + 1 + i];
      result = Record(target.anchor, result, value, batch, micro_batch);
    }
    for (size_t i = 0; i < forward_.updated.size(); ++i) {
      if (setup_.IsFrozen(forward_.updated[i])) continue;
      const auto variable = std::ranges::find(
          setup_.variables, forward_.updated[i], &Initializer::name);
      all[variable - setup_.variables.begin()] = outputs[wanted_.size() + i];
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
