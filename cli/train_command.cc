#include "cli/train_command.h"

#include <filesystem>
#include <iostream>

#include "absl/strings/str_format.h"
#include "cli/tensor_files.h"
#include "cli/terminal.h"
#include "support/files.h"
#include "support/text.h"

namespace tilewright {
namespace {

// The samples in a micro-batch, as the flags or else the model say.
absl::StatusOr<int64_t> MicroBatch(const Model& model, const Options& options,
                                   const TrainFlags& flags) {
  if (flags.batch) return *flags.batch;
  for (const Declaration& input : model.inputs()) {
    const auto shape = options.shapes.find(input.name);
    if (shape != options.shapes.end() && !shape->second.empty())
      return shape->second[0];
    if (!input.shape || input.shape->empty()) continue;
    const Dimension& first = input.shape->front();
    if (first.size) return *first.size;
    if (options.dims.contains(first.name)) return options.dims.at(first.name);
  }
  return Invalid("the model's batch size is open. Give it with --batch");
}

void ShowProgress(const Progress& progress, int64_t epochs,
                  std::ostream& results) {
  const std::string epoch =
      absl::StrFormat("epoch %d/%d", progress.epoch, epochs);
  const bool is_last = progress.step == progress.steps;
  ShowStatus(is_last
                 ? ""
                 : absl::StrFormat("%s %s  loss %.4f", epoch,
                                   ProgressBar(progress.step, progress.steps),
                                   progress.loss));
  if (is_last)
    results << absl::StrFormat("%s  loss %.4f\n", epoch, progress.loss)
            << std::flush;
}

absl::Status Train(const Model& model, Options options, const TrainFlags& flags,
                   const ReportFlags& report) {
  const TrainingOptions training = TrainingOf(model, flags);
  std::map<std::string, std::optional<DType>> wanted;
  if (!std::holds_alternative<ModelLoss>(training.loss)) wanted[flags.labels];
  if (const auto* loss = std::get_if<MeanSquaredError>(&training.loss)) {
    for (const Declaration& output : model.outputs()) {
      if (output.name == loss->output) wanted[flags.labels] = output.dtype;
    }
  }
  for (const Declaration& input : model.inputs())
    wanted[input.name] = input.dtype;
  ABSL_RETURN_IF_ERROR(
      CheckOptions(model, {.dims = options.dims, .shapes = options.shapes}));
  ABSL_ASSIGN_OR_RETURN(const TensorMap data, ReadData(flags.data, wanted));
  Schedule schedule = flags.schedule;
  ABSL_ASSIGN_OR_RETURN(schedule.micro_batch,
                        MicroBatch(model, options, flags));
  const Bindings flagged = BindInputs(model, options, {}).value_or(Bindings());
  for (const Declaration& input : model.inputs()) {
    Dims& shape = options.shapes[input.name] = data.at(input.name).shape();
    if (!shape.empty()) shape[0] = schedule.micro_batch;
    const auto at = flagged.find(input.name);
    if (at != flagged.end() && at->second.type.shape != shape &&
        CheckOptions(model, {.shapes = options.shapes}).ok()) {
      std::cerr << absl::StrCat(
          "warning: the input ", Quoted(input.name), " is ", ToString(shape),
          " as in the data, not ", at->second.type, " as in the flags\n");
    }
  }

  const bool has_checkpoint = Exists(schedule.checkpoint);
  if (has_checkpoint && !flags.resume) {
    return Invalid("the checkpoint ", Quoted(schedule.checkpoint),
                   " exists. Give --resume to go on from it, or another name "
                   "to start again");
  }
  ABSL_ASSIGN_OR_RETURN(auto session,
                        TrainingSession::Create(model, training, options));
  // Under mpirun, rank 0 speaks for all.
  const bool speaks = ProcessRank() == 0;
  std::ostream silence(nullptr);
  std::ostream& notes = speaks ? std::cerr : silence;
  for (const std::string& warning : session.warnings())
    notes << "warning: " << warning << "\n";
  if (has_checkpoint) {
    ABSL_RETURN_IF_ERROR(session.LoadCheckpoint(schedule.checkpoint));
    ABSL_ASSIGN_OR_RETURN(const int64_t updates, session.Updates());
    notes << "Resuming after update " << updates
          << (schedule.rate.changes()
                  ? ", with the checkpoint's seed and the flags' schedule\n"
                  : ", with the checkpoint's seed and hyper-parameters\n");
  } else if (flags.resume) {
    notes << "There is no checkpoint yet, so training starts from the "
             "model's weights\n";
  }

  CatchInterrupt();
  ABSL_RETURN_IF_ERROR(
      TrainEpochs(session, data, schedule, [&](const Progress& progress) {
        if (speaks)
          ShowProgress(progress, schedule.epochs,
                       report.json ? std::cerr : std::cout);
        return !Interrupted();
      }));
  if (Interrupted()) {
    ABSL_ASSIGN_OR_RETURN(const int64_t updates, session.Updates());
    return absl::CancelledError(
        absl::StrCat("interrupted after update ", updates,
                     schedule.checkpoint.empty()
                         ? ""
                         : ", which is saved. Give --resume to go on"));
  }
  if (!flags.export_path.empty())
    ABSL_RETURN_IF_ERROR(session.ExportOnnx(flags.export_path));
  if (!speaks) return absl::OkStatus();
  ABSL_ASSIGN_OR_RETURN(const Profile profile, session.Report());
  ABSL_ASSIGN_OR_RETURN(const double scale, session.LossScale());
  ABSL_ASSIGN_OR_RETURN(const int64_t skipped, session.SkippedUpdates());
  if (scale != 1 || skipped > 0) {
    (report.json ? std::cerr : std::cout) << absl::StrFormat(
        "loss scale %.9g  skipped updates %d\n", scale, skipped);
  }
  if (!report.json) std::cout << "\nOne step:\n";
  return PrintVerdict(profile, report, {.losses = session.losses()});
}

}  // namespace

TrainingOptions TrainingOf(const Model& model, const TrainFlags& flags) {
  TrainingOptions training = flags.training;
  const std::string prediction =
      flags.prediction.empty() && !model.outputs().empty()
          ? model.outputs()[0].name
          : flags.prediction;
  training.loss =
      flags.loss.empty() ? DefaultLoss(model) : ModelLoss{flags.loss};
  if (flags.loss == "mse") {
    training.loss = MeanSquaredError{prediction, flags.labels};
  } else if (flags.loss == "cross-entropy" ||
             std::holds_alternative<CrossEntropy>(training.loss)) {
    training.loss = CrossEntropy{prediction, flags.labels, flags.ignore_index};
    return training;
  }
  const TrainFlags unset;
  const bool is_own = std::holds_alternative<ModelLoss>(training.loss);
  if (flags.ignore_index != unset.ignore_index)
    std::cerr << "warning: only --loss cross-entropy takes --ignore-index\n";
  if (is_own && (!flags.prediction.empty() || flags.labels != unset.labels))
    std::cerr << "warning: the model computes its own loss, which takes no "
                 "--prediction or --labels\n";
  return training;
}

absl::Status TrainCommand(const Model& model, Options options,
                          const TrainFlags& flags, const ReportFlags& report) {
  const absl::Status status = Train(model, std::move(options), flags, report);
  return ProcessRank() == 0 ? PrintMisfit(status, report) : status;
}

absl::Status EstimateTrainingCommand(const Model& model, const Options& options,
                                     const TensorMap& feeds,
                                     const TrainFlags& flags,
                                     const ReportFlags& report) {
  if (ProcessRank() != 0) return absl::OkStatus();
  ABSL_ASSIGN_OR_RETURN(
      const Profile profile,
      EstimateTraining(model, TrainingOf(model, flags), options, feeds));
  return PrintVerdict(profile, report);
}

}  // namespace tilewright
