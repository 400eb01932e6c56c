#include "runtime/training/step_feeds.h"

#include <algorithm>

#include "runtime/training/losses.h"
#include "support/text.h"

namespace tilewright {
namespace {

// A scalar has no axis 0, so its feed is a vector, or a scalar for one
// micro-batch.
absl::StatusOr<Dims> MicroBatchOf(const std::string& name, Dims shape,
                                  bool is_scalar, int64_t count) {
  if (is_scalar && shape == Dims{count}) return Dims();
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

absl::StatusOr<std::vector<Tensor>> StepInputs(const TrainingSetup& setup,
                                               const StepGraph& step,
                                               const TensorMap& feeds) {
  std::vector<Tensor> inputs;
  auto add = [&](const Tensor& feed, const Dims& shape) {
    inputs.push_back(
        feed.Reshaped(Join({{setup.options.micro_batches()}, shape})));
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
    ABSL_RETURN_IF_ERROR(InContext(CheckHostTensor(blank), "an anchor"));
    inputs.emplace_back(blank);
  }
  return inputs;
}

}  // namespace tilewright
