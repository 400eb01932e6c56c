// Registers com.example.Swish and the vertex of soft_norm.cc, then runs and
// trains the model of make_model.py.

#include <iostream>

#include "importer/custom_op.h"
#include "report/summary.h"
#include "runtime/inference_session.h"
#include "runtime/training/training_session.h"
#include "soft_norm.h"

namespace {

namespace tw = tilewright;

// x * sigmoid(beta * x). This is all that the op needs.
tw::Values Swish(const tw::CustomNode& node) {
  const tw::Value x = node.input(0);
  return {x * tw::Apply(tw::Fn::kSigmoid, {x * node.Float("beta", 1)})};
}

absl::Status RunAndTrain(const char* path) {
  ABSL_RETURN_IF_ERROR(tw::RegisterOp("com.example", "Swish", Swish));
  ABSL_RETURN_IF_ERROR(RegisterSoftNorm());
  ABSL_ASSIGN_OR_RETURN(const tw::Model model, tw::Model::Load(path));

  tw::TensorMap feeds;
  ABSL_RETURN_IF_ERROR(
      tw::AddRandomFeeds(model, {}, /*seed=*/0, feeds).status());
  ABSL_ASSIGN_OR_RETURN(auto session, tw::InferenceSession::Create(model));
  ABSL_ASSIGN_OR_RETURN(const tw::TensorMap outputs, session.Run(feeds));
  ABSL_ASSIGN_OR_RETURN(const tw::Profile profile, session.Report());
  std::cout << tw::Summarise(profile);

  feeds["targets"] = tw::Tensor(outputs.at("y").type());  // Zeros.
  const tw::TrainingOptions training{tw::MeanSquaredError{"y"},
                                     {"sgd", {{"lr", 20}}}};
  ABSL_ASSIGN_OR_RETURN(auto trainer,
                        tw::TrainingSession::Create(model, training));
  for (int step = 0; step < 20; ++step)
    ABSL_RETURN_IF_ERROR(trainer.Step(feeds).status());
  const std::vector<double> losses = trainer.losses();
  std::cout << "\nThe loss went from " << losses.front() << " to "
            << losses.back() << "\n";
  return losses.back() < losses.front() / 4
             ? absl::OkStatus()
             : absl::InternalError("it has not learnt");
}

}  // namespace

int main(int argc, char** argv) {
  const absl::Status status =
      argc == 2 ? RunAndTrain(argv[1])
                : absl::InvalidArgumentError("give one model");
  if (!status.ok()) std::cerr << "error: " << status.message() << "\n";
  return status.ok() ? 0 : 1;
}
