// Runs a model that is in training with its present weights, in inference mode.

#pragma once

#include <optional>
#include <string>

#include "compiler/training/setup.h"
#include "runtime/inference_session.h"
#include "runtime/training/evaluation.h"

namespace tilewright {

class Evaluator {
 public:
  // `setup` must outlive it. `options` are one replica's.
  Evaluator(const TrainingSetup& setup, Options options);

  // Takes the place of the model that trains.
  void SetModel(const Model& model);

  // The model as an ONNX file, with those of `weights` that it has.
  absl::StatusOr<std::string> Export(TensorMap weights) const;

  bool has_weights() const { return session_.has_value(); }
  absl::Status SetWeights(TensorMap weights);
  // Frees them, once they are out of date.
  void DropWeights() { session_.reset(); }

  absl::StatusOr<Evaluation> Run(TensorMap feeds);

 private:
  const TrainingSetup& setup_;
  Options options_;
  TrainableModel model_;
  std::optional<InferenceSession> session_;
};

}  // namespace tilewright
