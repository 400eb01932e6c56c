// The flags that say what to train, and how.

#include <algorithm>
#include <functional>
#include <tuple>
#include <utility>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "cli/flags.h"

namespace tilewright {
namespace {

CLI::Validator Count() {
  return CLI::Range(int64_t{1}, INT64_MAX).description("POSITIVE");
}

// "0.9" is changeable, and "const:0.9" is compiled in.
bool ParseNumber(std::string_view text, double& value, bool& is_constant) {
  is_constant = absl::ConsumePrefix(&text, "const:");
  return absl::SimpleAtod(text, &value);
}

// A weight's name may hold any character, so the value follows the last "=".
bool ParseSetting(std::string_view text, OptimizerSetting& setting) {
  const size_t equals = text.rfind('=');
  if (equals == std::string_view::npos) return false;
  const std::string_view key = text.substr(0, equals);
  std::tie(setting.name, setting.tensor) = std::pair<std::string, std::string>(
      absl::StrSplit(key, absl::MaxSplits('@', 1)));
  return (key == setting.name || !setting.tensor.empty()) &&
         ParseNumber(text.substr(equals + 1), setting.value,
                     setting.is_constant);
}

bool ParseClipGroup(std::string_view text, ClipGroup& group) {
  if (const size_t equals = text.rfind('='); equals != std::string_view::npos) {
    group.tensors = absl::StrSplit(text.substr(0, equals), ',');
    text.remove_prefix(equals + 1);
  }
  return std::ranges::count(group.tensors, "") == 0 &&
         ParseNumber(text, group.max_norm, group.is_constant);
}

void AddStorageFlags(CLI::App& command, TrainingOptions& training) {
  command
      .add_option_function<std::string>(
          "--loss-scale",
          [&](const std::string& text) {
            LossScaling& scaling =
                training.loss_scaling.emplace(text == "auto");
            if (!scaling.automatic && !absl::SimpleAtod(text, &scaling.scale)) {
              throw CLI::ValidationError(
                  "--loss-scale", "expected auto or a number, found " + text);
            }
          },
          "By default auto in fp16 and fp8, and otherwise 1")
      ->type_name("auto|X");
  command
      .add_option_function<std::string>(
          "--optimizer-state",
          [&](const std::string& text) {
            training.optimizer_state =
                ParseFloatType(text).value_or(DType::kF32);
          },
          "The type of momentum and the other moments")
      ->check(CLI::IsMember({"fp32", "fp16", "bf16"}));
  command
      .add_option("--master-weights", training.master_weights,
                  "With off, weights are kept only in 16 bits")
      ->type_name("on|off");
  command.add_flag("--stochastic-rounding", training.stochastic_rounding,
                   "For weights and state that go to 16 bits");
}

}  // namespace

CLI::App& AddTrainingFlags(CLI::App& parent, TrainFlags& flags) {
  CLI::App& command = *parent.add_option_group("Training");
  TrainingOptions& training = flags.training;
  OptimizerSpec& optimizer = training.optimizer;
  command.add_option("--loss", flags.loss,
                     "cross-entropy, mse, or a scalar of the model");
  command.add_option("--prediction", flags.prediction,
                     "What the loss is of; the first output by default");
  command.add_option("--labels", flags.labels,
                     "The name of the labels or targets; labels by default");
  command.add_option("--ignore-index", flags.ignore_index,
                     "A label that doesn't count");
  command.add_option(
      "--optimizer", optimizer.kind,
      "sgd, adam, adamw, adamax, lamb, adagrad, rmsprop or adadelta");
  command.add_option_function<double>(
      "--lr", [&](double lr) { optimizer.settings.push_back({"lr", lr}); },
      "The learning rate");
  AddRepeatedFlag(command, "--set", "NAME[@WEIGHT]=[const:]X",
                  "A hyper-parameter, by PyTorch's name, for all weights or "
                  "for one. A switch is 0 or 1, and const: compiles X in",
                  [&](std::string_view text) {
                    return ParseSetting(text,
                                        optimizer.settings.emplace_back());
                  });
  AddRepeatedFlag(command, "--clip-norm", "[GLOB,...=][const:]X",
                  "The greatest norm of all gradients together, or of a group "
                  "of weights. Repeat it for each group",
                  [&](std::string_view text) {
                    return ParseClipGroup(text,
                                          optimizer.clip_groups.emplace_back());
                  });
  command
      .add_option("--batches-per-step", training.batches_per_step,
                  "Updates in one loop on the device")
      ->check(Count());
  command
      .add_option("--accumulation", training.accumulation,
                  "Micro-batches in one update")
      ->check(Count());
  command
      .add_option("--replicas", training.replicas,
                  "Copies of the model, each with micro-batches of its own")
      ->check(CLI::Range(int64_t{1}, kMaxChips));
  command.add_flag("--shard-optimizer", training.shard_optimizer,
                   "Each replica keeps a share of the optimizer's state");
  command
      .add_option_function<Texts>(
          "--trainable",
          [&](const Texts& names) { training.trainable = names; },
          "The only weights to train")
      ->type_name("GLOB")
      ->allow_extra_args(false);
  command.add_option("--freeze", training.frozen, "Weights not to train")
      ->type_name("GLOB")
      ->allow_extra_args(false);
  command
      .add_option("--training-mode", training.training_mode,
                  "Overrides the mode of batch norm and dropout")
      ->type_name("on|off");
  AddStorageFlags(command, training);
  return command;
}

void AddScheduleFlags(CLI::App& command, TrainFlags& flags) {
  command
      .add_option(
          "--data", flags.data,
          "A folder of NAME.npy, or an .npz, with the inputs and labels")
      ->type_name("DIR")
      ->required();
  command.add_option("--batch", flags.batch, "Samples in a micro-batch")
      ->check(Count());
  command
      .add_option("--epochs", flags.schedule.epochs,
                  "In all, counting those before --resume")
      ->check(Count());
  command
      .add_option_function<std::string>(
          "--lr-schedule",
          [&](const std::string& text) {
            const absl::Status status = ParseDecay(text, flags.schedule.rate);
            if (status.ok()) return;
            throw CLI::ValidationError("--lr-schedule",
                                       std::string(status.message()));
          },
          "How the learning rates fall, step by step: constant, "
          "linear[:FLOOR], cosine[:FLOOR] or step:EVERY:GAMMA")
      ->type_name("KIND");
  command
      .add_option("--warmup", flags.schedule.rate.warm_up,
                  "Steps over which the learning rates rise first")
      ->check(CLI::NonNegativeNumber);
  command.add_option("--seed", flags.training.seed,
                     "For shuffling and dropout");
  CLI::Option* checkpoint =
      AddPathFlag(command, "--checkpoint", flags.schedule.checkpoint, "FILE",
                  "Written after each epoch, and on Ctrl-C");
  command
      .add_option("--checkpoint-every", flags.schedule.checkpoint_every,
                  "Also write it after this many steps")
      ->check(Count())
      ->needs(checkpoint);
  command.add_flag("--resume", flags.resume, "Go on from the checkpoint")
      ->needs(checkpoint);
  AddPathFlag(command, "--export", flags.export_path, "FILE",
              "Write the trained model as ONNX");
}

void AddTrainSwitch(CLI::App& command, Flags& flags) {
  CLI::Option* of_training = command.add_flag(
      "--train", flags.estimate_training, "Of a training step; needs no data");
  for (CLI::Option* option :
       AddTrainingFlags(command, flags.train).get_options()) {
    if (option->get_name() != "--help") option->needs(of_training);
  }
}

}  // namespace tilewright
