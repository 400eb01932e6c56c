#include "runtime/training/evaluator.h"

#include <algorithm>
#include <set>
#include <utility>
#include <vector>

#include "backend/host/evaluator.h"
#include "compiler/training/losses.h"

namespace tilewright {
namespace {

// The host works it out: it is no part of the inference that is timed.
absl::StatusOr<double> LossOf(const Loss& loss, const Tensor& prediction,
                              std::optional<Tensor> truth) {
  Builder builder;
  std::vector<Tensor> inputs = {prediction};
  const Value predicted = builder.Input("prediction", prediction.type());
  std::optional<Value> wanted;
  if (truth) {
    ABSL_ASSIGN_OR_RETURN(const TensorType type,
                          TruthType(loss, prediction.type(), truth->shape()));
    if (const auto* entropy = std::get_if<CrossEntropy>(&loss)) {
      ABSL_ASSIGN_OR_RETURN(truth, CheckLabels(*entropy, prediction.type(),
                                               truth->shape(), *truth));
    }
    if (truth->dtype() != type.dtype)
      return Invalid("the targets are ", truth->type(), ", not ", type);
    wanted = builder.Input("truth", type);
    inputs.push_back(truth->Reshaped(type.shape));
  }
  builder.AddOutput("loss", BuildLoss(loss, predicted, wanted));
  ABSL_ASSIGN_OR_RETURN(const Graph graph, builder.Finish());
  ABSL_ASSIGN_OR_RETURN(const std::vector<Tensor> outputs,
                        Evaluate(graph, inputs));
  return outputs[0].Get(0).ToDouble();
}

}  // namespace

Evaluator::Evaluator(const TrainingSetup& setup, Options options)
    : setup_(setup), options_(std::move(options)), model_(setup.trainable) {
  // These are about the training step, and the feeds give the shapes.
  options_.dims.clear();
  options_.shapes.clear();
  options_.planning.pinned.clear();
  options_.dump_ir.clear();
}

void Evaluator::SetModel(const Model& model) {
  model_ = TrainableModel(model);
  DropWeights();
}

absl::StatusOr<std::string> Evaluator::Export(TensorMap weights) const {
  std::set<std::string> names;
  for (const Initializer& one : model_.initializers()) names.insert(one.name);
  std::erase_if(weights,
                [&](const auto& one) { return !names.contains(one.first); });
  return model_.Export(weights, /*for_inference=*/true);
}

absl::Status Evaluator::SetWeights(TensorMap weights) {
  ABSL_ASSIGN_OR_RETURN(const std::string bytes, Export(std::move(weights)));
  ABSL_ASSIGN_OR_RETURN(Model model, Model::FromBytes(bytes));
  ABSL_ASSIGN_OR_RETURN(session_,
                        InferenceSession::Create(std::move(model), options_));
  return absl::OkStatus();
}

absl::StatusOr<Evaluation> Evaluator::Run(TensorMap feeds) {
  CHECK(session_.has_value());
  const Loss& loss = setup_.options.loss;
  const std::optional<std::string> name = TruthOf(loss);
  std::optional<Tensor> truth;
  if (name && feeds.contains(*name)) {
    truth = feeds.at(*name);
    if (std::ranges::count(session_->model().inputs(), *name,
                           &Declaration::name) == 0)
      feeds.erase(*name);
  }
  Evaluation result;
  ABSL_ASSIGN_OR_RETURN(result.outputs, session_->Run(feeds));
  const auto prediction = result.outputs.find(PredictionOf(loss));
  if (prediction != result.outputs.end() && (truth || !name)) {
    ABSL_ASSIGN_OR_RETURN(result.loss, LossOf(loss, prediction->second, truth));
  }
  return result;
}

}  // namespace tilewright
