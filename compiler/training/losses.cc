#include "compiler/training/losses.h"

#include "absl/functional/overload.h"
#include "ir/compose.h"
#include "ir/wide.h"
#include "support/text.h"

namespace tilewright {
namespace {

Dims Without(Dims shape, int64_t axis) {
  shape.erase(shape.begin() + axis);
  return shape;
}

absl::StatusOr<int64_t> ClassAxis(const CrossEntropy& loss, const Dims& logits,
                                  const std::optional<Dims>& labels) {
  const int64_t rank = std::ssize(logits);
  if (rank < 2) {
    return Invalid("the logits ", Quoted(loss.logits), " have the shape ",
                   ToString(logits),
                   ", with no axis for both the batch and the classes");
  }
  if (loss.axis &&
      (*loss.axis < -rank || *loss.axis >= rank || *loss.axis % rank == 0)) {
    return Invalid("axis ", *loss.axis, " of the logits ", ToString(logits),
                   " can't hold the classes");
  }
  // Tokens have their classes last, and images on axis 1.
  Dims candidates = rank > 3 ? Dims{1, rank - 1} : Dims{rank - 1, 1};
  if (loss.axis || rank == 2)
    candidates = {(loss.axis.value_or(1) + rank) % rank};
  if (!labels) return candidates[0];
  auto fits = [&](int64_t axis) { return Without(logits, axis) == *labels; };
  if (candidates.size() == 2 && fits(candidates[0]) && fits(candidates[1])) {
    return Invalid("the classes could be on axis 1 or axis ", rank - 1,
                   " of the logits ", ToString(logits),
                   ". Give the loss an axis");
  }
  for (const int64_t axis : candidates) {
    if (fits(axis)) return axis;
  }
  return Invalid("the labels ", Quoted(loss.labels), " have the shape ",
                 ToString(*labels), " in a micro-batch, but the logits ",
                 ToString(logits), " need ",
                 ToString(Without(logits, candidates[0])));
}

Value BuildCrossEntropy(const CrossEntropy& loss, Value logits, Value labels) {
  Builder& builder = logits.builder();
  const absl::StatusOr<int64_t> axis =
      ClassAxis(loss, logits.shape(), labels.shape());
  if (!axis.ok()) return builder.Fail(axis.status());
  const Value x = Widen(logits);
  labels = Unsqueeze(labels, *axis);
  const Value shifted = x - Reduce(Fn::kMax, x, {*axis});
  const Value is_label = Equal(Iota(builder, x.shape(), *axis), labels);
  // In this form, autodiff takes the log-softmax as a whole.
  const Value logs = shifted - Log(Reduce(Fn::kAdd, Exp(shifted), {*axis}));
  const Value losses =
      -Reduce(Fn::kAdd, Select(is_label, logs, Like(x, 0)), {*axis});
  const Value counts = Not(Equal(
      labels, Full(builder, Scalar::FromInt(DType::kI64, loss.ignore_index))));
  const Dims all = Range(0, x.rank());
  // With every label ignored, the loss is 0.
  return Reduce(Fn::kAdd, Select(counts, losses, Like(x, 0)), all) /
         Max(Reduce(Fn::kAdd, Cast(counts, x.dtype()), all), 1);
}

}  // namespace

const std::string& PredictionOf(const Loss& loss) {
  return *std::visit(
      absl::Overload([](const CrossEntropy& one) { return &one.logits; },
                     [](const MeanSquaredError& one) { return &one.output; },
                     [](const ModelLoss& one) { return &one.name; }),
      loss);
}

std::optional<std::string> TruthOf(const Loss& loss) {
  if (const auto* one = std::get_if<CrossEntropy>(&loss)) return one->labels;
  if (const auto* one = std::get_if<MeanSquaredError>(&loss))
    return one->targets;
  return std::nullopt;
}

absl::StatusOr<TensorType> TruthType(const Loss& loss,
                                     const TensorType& prediction,
                                     const std::optional<Dims>& fed) {
  if (const auto* one = std::get_if<CrossEntropy>(&loss)) {
    ABSL_ASSIGN_OR_RETURN(const int64_t axis,
                          ClassAxis(*one, prediction.shape, fed));
    return TensorType{DType::kI64, Without(prediction.shape, axis)};
  }
  // Broadcasting would silently compare each output with every target.
  if (fed.value_or(prediction.shape) == prediction.shape) return prediction;
  return Invalid("the targets have the shape ", ToString(fed.value_or(Dims())),
                 " in a micro-batch, but ", Quoted(PredictionOf(loss)), " is ",
                 prediction);
}

Value BuildLoss(const Loss& loss, Value prediction,
                std::optional<Value> truth) {
  Builder& builder = prediction.builder();
  if (prediction.elements() == 0) {
    return builder.Fail(Invalid("the loss is of no values, since ",
                                Quoted(PredictionOf(loss)), " is ",
                                prediction.type()));
  }
  if (!IsFloat(prediction.dtype()) || (!truth && prediction.elements() != 1)) {
    return builder.Fail(
        Invalid("the loss needs ", truth ? "floats" : "one float", ", but ",
                Quoted(PredictionOf(loss)), " is ", prediction.type()));
  }
  if (!truth) return Reshape(Widen(prediction), {});
  if (const auto* one = std::get_if<CrossEntropy>(&loss)) {
    builder.set_origin({"loss", "CrossEntropy"});
    return Reshape(BuildCrossEntropy(*one, prediction, *truth), {});
  }
  builder.set_origin({"loss", "MeanSquaredError"});
  const Value error = Widen(prediction) - Widen(*truth);
  return Reshape(Mean(error * error, Range(0, error.rank())), {});
}

absl::StatusOr<Tensor> CheckLabels(const CrossEntropy& loss,
                                   const TensorType& logits,
                                   const Dims& micro_batch,
                                   const Tensor& labels) {
  if (!IsInteger(labels.dtype())) {
    return Invalid("the labels ", Quoted(loss.labels), " are ", labels.dtype(),
                   ", not integers");
  }
  ABSL_ASSIGN_OR_RETURN(const int64_t axis,
                        ClassAxis(loss, logits.shape, micro_batch));
  const std::vector<int64_t> values = labels.ToInts();
  for (size_t i = 0; i < values.size(); ++i) {
    const bool is_ignored = values[i] == loss.ignore_index &&
                            (values[i] >= 0 || IsSigned(labels.dtype()));
    if (!is_ignored && (values[i] < 0 || values[i] >= logits.shape[axis])) {
      return Invalid("element ", i, " of the labels ", Quoted(loss.labels),
                     " is ", labels.Get(static_cast<int64_t>(i)).ToString(),
                     ", but there are ", logits.shape[axis], " classes");
    }
  }
  return Tensor::FromInts({DType::kI64, labels.shape()}, values);
}

}  // namespace tilewright
