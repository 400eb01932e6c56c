#include "runtime/training/step_feeds.h"

#include <algorithm>

#include "compiler/training/losses.h"
#include "runtime/replicas/shares.h"
#include "support/text.h"

namespace tilewright {
namespace {

// A scalar has no axis 0, so its feed is a vector, or a scalar for one
// micro-batch.
absl::StatusOr<Dims> MicroBatchOf(const std::string& name, Dims shape,
                                  bool is_scalar, int64_t count) {
  if (is_scalar && !shape.empty() && shape[0] == count &&
      Product(shape) == count)
    return Dims();
  if (shape.empty() && count == 1) return shape;
  if (shape.empty() || shape[0] % count != 0) {
    return Invalid("the feed ", Quoted(name), " has the shape ",
                   ToString(shape), ", but must hold ", count,
                   " micro-batches along axis 0");
  }
  shape[0] /= count;
  return shape;
}

}  // namespace

absl::StatusOr<StepShapes> ShapesOf(const TrainingSetup& setup,
                                    const Options& options,
                                    const TensorMap& feeds, bool need_all) {
  const std::vector<Declaration>& declared = setup.model.inputs();
  const std::optional<std::string> truth = TruthOf(setup.options.loss);
  const int64_t count = setup.options.micro_batches();
  StepShapes shapes;
  TensorMap micro_batch;
  for (const auto& [name, feed] : feeds) {
    const auto input = std::ranges::find(declared, name, &Declaration::name);
    if (input == declared.end() && name != truth) {
      std::vector<std::string> names;
      for (const Declaration& one : declared) names.push_back(one.name);
      if (truth) names.push_back(*truth);
      return Invalid("there is no feed ", Quoted(name), ". A step takes ",
                     QuotedList(names));
    }
    const bool is_scalar =
        input != declared.end() && input->shape && input->shape->empty();
    ABSL_ASSIGN_OR_RETURN(const Dims shape,
                          MicroBatchOf(name, feed.shape(), is_scalar, count));
    if (name == truth) shapes.truth = shape;
    // Only the type is looked at.
    if (input != declared.end())
      micro_batch[name] = Tensor({feed.dtype(), shape}, nullptr);
  }
  if (need_all && truth && !shapes.truth)
    return Invalid("the loss's ", Quoted(*truth), " is not fed");
  const absl::StatusOr<Bindings> bindings =
      need_all ? BindFeeds(setup.model, micro_batch)
               : BindInputs(setup.model, options, micro_batch);
  if (!bindings.ok() && count > 1) {
    return InContext(bindings.status(),
                     absl::StrCat("in each of the ", count, " micro-batches"));
  }
  ABSL_RETURN_IF_ERROR(bindings.status());
  for (const auto& [name, binding] : *bindings)
    shapes.inputs[name] = binding.type;
  return shapes;
}

absl::StatusOr<std::vector<std::vector<Tensor>>> StepInputs(
    const TrainingSetup& setup, const StepGraph& step, const TensorMap& feeds) {
  const TrainingOptions& options = setup.options;
  std::vector<std::vector<Tensor>> inputs(options.replicas);
  auto add = [&](const Tensor& feed, const Dims& shape) {
    const Tensor all = feed.Reshaped(
        Join({{options.micro_batches_of_replica(), options.replicas}, shape}));
    for (int64_t replica = 0; replica < options.replicas; ++replica)
      inputs[replica].push_back(SlotsOf(all, replica));
  };
  for (const auto& [name, type] : step.shapes.inputs)
    add(feeds.at(name), type.shape);
  if (const std::optional<std::string> name = TruthOf(setup.options.loss)) {
    Tensor truth = feeds.at(*name);
    const Dims shape = step.shapes.truth.value_or(Dims());
    if (const auto* loss = std::get_if<CrossEntropy>(&setup.options.loss)) {
      ABSL_ASSIGN_OR_RETURN(truth,
                            CheckLabels(*loss, step.prediction, shape, truth));
    } else if (truth.dtype() != step.prediction.dtype) {
      return Invalid("the targets ", Quoted(*name), " are ", truth.dtype(),
                     ", but the output is ", step.prediction.dtype);
    }
    add(truth, shape);
  }
  for (const TensorType& blank : step.blanks) {
    ABSL_RETURN_IF_ERROR(InContext(
        CheckHostTensor({blank.dtype, {blank.elements(), options.replicas}}),
        "an anchor"));
    const Tensor zeros(blank);
    for (std::vector<Tensor>& own : inputs) own.push_back(zeros);
  }
  return inputs;
}

std::vector<Tensor> StepOutputs(const TrainingSetup& setup,
                                const StepGraph& step,
                                absl::Span<const std::vector<Tensor>> outputs) {
  std::vector<Tensor> joined;
  auto join = [&](bool has_slots, const Dims& shape) {
    std::vector<Tensor> each;
    for (const std::vector<Tensor>& own : outputs)
      each.push_back(own[joined.size()]);
    joined.push_back(
        JoinSlots(each, has_slots ? each[0].shape()[0] : 1, shape));
  };
  join(/*has_slots=*/true, {setup.options.micro_batches()});
  for (size_t i = 0; i < setup.anchors.size(); ++i) {
    join(setup.anchors[i].anchor.kind != Anchor::Kind::kSum,
         step.anchor_shapes[i]);
  }
  return joined;
}

}  // namespace tilewright
