// The training part of the Python extension.

#include "python/binding.h"
#include "runtime/training/training_session.h"

namespace tilewright {
namespace {

using Names = std::vector<std::string>;

OptimizerSpec MakeOptimizer(
    std::string kind,
    const std::vector<std::tuple<std::string, double, bool, std::string>>&
        settings,
    const std::vector<std::tuple<double, bool, Names>>& clip_groups) {
  OptimizerSpec spec{std::move(kind)};
  for (const auto& one : settings)
    spec.settings.push_back(std::make_from_tuple<OptimizerSetting>(one));
  for (const auto& one : clip_groups)
    spec.clip_groups.push_back(std::make_from_tuple<ClipGroup>(one));
  return spec;
}

TrainingOptions MakeTrainingOptions(
    Loss loss, OptimizerSpec optimizer,
    const std::map<std::string, std::tuple<int, int64_t>>& anchors,
    int64_t batches_per_step, int64_t accumulation, uint64_t seed,
    std::optional<Names> trainable, Names frozen,
    std::optional<bool> training_mode, std::optional<LossScaling> loss_scaling,
    const std::string& optimizer_state, bool master_weights,
    bool stochastic_rounding, int64_t replicas, bool shard_optimizer) {
  TrainingOptions options{
      std::move(loss),      std::move(optimizer), {},
      batches_per_step,     accumulation,         seed,
      std::move(trainable), std::move(frozen),    training_mode};
  options.loss_scaling = loss_scaling;
  options.optimizer_state =
      ParseFloatType(optimizer_state).value_or(DType::kF32);
  options.master_weights = master_weights;
  options.stochastic_rounding = stochastic_rounding;
  options.replicas = replicas;
  options.shard_optimizer = shard_optimizer;
  for (const auto& [name, anchor] : anchors) {
    options.anchors[name] = {static_cast<Anchor::Kind>(std::get<0>(anchor)),
                             std::get<1>(anchor)};
  }
  return options;
}

void BindOptions(nb::module_& module) {
  const nb::class_<Loss> loss(module, "Loss");
  const nb::class_<OptimizerSpec> optimizer(module, "OptimizerSpec");
  const nb::class_<TrainingOptions> options(module, "TrainingOptions");
  const nb::class_<LossScaling> scaling(module, "LossScaling");
  module.def("fixed_loss_scale", LossScaling::Fixed);
  module.def("automatic_loss_scale", [](double initial, int64_t interval) {
    return LossScaling{true, initial, interval};
  });
  module.def("default_loss", DefaultLoss);
  module.def("model_loss",
             [](const std::string& name) -> Loss { return ModelLoss{name}; });
  module.def("mean_squared_error",
             [](const std::string& output, const std::string& targets) -> Loss {
               return MeanSquaredError{output, targets};
             });
  module.def("cross_entropy",
             [](const std::string& logits, const std::string& labels,
                int64_t ignored, std::optional<int64_t> axis) -> Loss {
               return CrossEntropy{logits, labels, ignored, axis};
             });
  module.def("gradient_name", GradientName);
  module.def("make_optimizer", MakeOptimizer);
  module.def("make_training_options", MakeTrainingOptions);
}

// A method that runs without the interpreter's lock.
template <typename Result, typename... Args>
auto Unlocked(Result (TrainingSession::*method)(Args...)) {
  return [method](TrainingSession& session, Args... args) {
    return Call([&] { return (session.*method)(args...); });
  };
}

}  // namespace

void BindTraining(nb::module_& module) {
  BindOptions(module);
  module.def("rank", ProcessRank);
  using Session = TrainingSession;
  nb::class_<Session>(module, "TrainingSession")
      .def("step",
           [](Session& session, const Feeds& feeds) {
             const StepResult result =
                 Unlocked(&Session::Step)(session, ToTensors(feeds));
             return nb::make_tuple(result.loss, FromTensors(result.anchors));
           })
      .def("evaluate",
           [](Session& session, const Feeds& feeds) {
             const Evaluation result =
                 Unlocked(&Session::Evaluate)(session, ToTensors(feeds));
             return nb::make_tuple(result.loss, FromTensors(result.outputs));
           })
      .def("set_inference_model", Unlocked(&Session::SetInferenceModel))
      .def("set_optimizer", Unlocked(&Session::SetOptimizer))
      .def("weights",
           [](Session& session) {
             return FromTensors(Unlocked(&Session::Weights)(session));
           })
      .def("updates", Unlocked(&Session::Updates))
      .def("skipped_updates", Unlocked(&Session::SkippedUpdates))
      .def("loss_scale", Unlocked(&Session::LossScale))
      .def("warnings", &Session::warnings)
      .def("compilations", &Session::compilations)
      .def("random_state",
           [](Session& session) {
             const RandomState state =
                 Unlocked(&Session::GetRandomState)(session);
             return std::tuple(state.seed, state.counter);
           })
      .def("set_random_state",
           [](Session& session, uint64_t seed, uint64_t counter) {
             Unlocked (&Session::SetRandomState)(session, {seed, counter});
           })
      .def("save_checkpoint", Unlocked(&Session::SaveCheckpoint))
      .def("load_checkpoint", Unlocked(&Session::LoadCheckpoint))
      .def("export_onnx", Unlocked(&Session::ExportOnnx))
      .def("losses", &Session::losses)
      .def("report", Unlocked(&Session::Report));
  module.def("create_training_session", [](const Model& model,
                                           const TrainingOptions& training,
                                           const Options& options) {
    return Call([&] { return Session::Create(model, training, options); });
  });
  module.def("estimate_training",
             [](const Model& model, const TrainingOptions& training,
                const Options& options, const Feeds& feeds) {
               const TensorMap tensors = ToTensors(feeds);
               return Call([&] {
                 return EstimateTraining(model, training, options, tensors);
               });
             });
}

}  // namespace tilewright
