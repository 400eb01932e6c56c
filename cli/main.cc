// The tilewright command: its flags, and nothing else.

#include <cstdlib>
#include <filesystem>
#include <new>
#include <set>

#include "CLI/CLI.hpp"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "cli/commands.h"
#include "cli/diff_command.h"
#include "cli/plan_command.h"
#include "cli/sweep_command.h"
#include "cli/tensor_files.h"
#include "cli/terminal.h"
#include "cli/train_command.h"
#include "support/text.h"

namespace tilewright {
namespace {

struct Flags {
  std::string model;
  std::string target = "mk2";
  std::vector<std::string> inputs;
  Options options;
  RunFlags run;
  TrainFlags train;
  PlanFlags plan;
  SweepFlags sweep;
  bool estimate_training = false;
};

// Reads NAME=1,2,3. The name may hold "=".
std::pair<std::string, Dims> ParseSizes(const std::string& flag,
                                        const std::string& text) {
  const size_t equals = text.rfind('=');
  Dims sizes;
  bool valid = equals != std::string::npos && equals > 0;
  if (valid && equals + 1 < text.size()) {
    for (const std::string_view size :
         absl::StrSplit(std::string_view(text).substr(equals + 1), ',')) {
      valid = valid && absl::SimpleAtoi(size, &sizes.emplace_back()) &&
              sizes.back() >= 0;
    }
  }
  if (!valid || (flag == "--dim" && sizes.size() != 1)) {
    throw CLI::ValidationError(
        flag, absl::StrCat("expected ",
                           flag == "--dim" ? "NAME=4" : "NAME=1,3,224,224",
                           ", found ", text));
  }
  return {text.substr(0, equals), sizes};
}

// `type` is a DType or an optional one.
template <typename Type>
void AddTypeFlag(CLI::App& command, const std::string& name, Type& type,
                 const std::string& help) {
  command
      .add_option_function<std::string>(
          name,
          [&](const std::string& text) {
            type = ParseFloatType(text).value_or(DType::kF32);
          },
          help)
      ->check(CLI::IsMember({"fp32", "fp16", "bf16"}));
}

void AddPrecisionFlags(CLI::App& command, Options& options) {
  command
      .add_option_function<std::string>(
          "--precision",
          [&](const std::string& name) {
            options.precision = ParsePrecision(name);
          },
          "What to compute in, instead of the model's own types")
      ->check(CLI::IsMember({"fp32", "fp16", "bf16", "fp8"}));
  command
      .add_option_function<std::string>(
          "--fp8-format",
          [&](const std::string& name) {
            options.fp8_format = ParseFp8Format(name).value();
          },
          "hybrid, the default, is e4m3 with e5m2 for gradients")
      ->check(CLI::IsMember({"hybrid", "e4m3", "e5m2"}));
  AddTypeFlag(command, "--partials", options.conv.partials,
              "The type that convs and matmuls sum in on a tile");
  AddTypeFlag(command, "--inter-tile-partials",
              options.conv.inter_tile_partials, "The same, between tiles");
  AddTypeFlag(command, "--inter-chip-partials",
              options.conv.inter_chip_partials, "The same, between chips");
}

using Texts = std::vector<std::string>;

// Those that a single layer takes too.
void AddCompilerFlags(CLI::App& command, Flags& flags) {
  Options& options = flags.options;
  command
      .add_option("--target", flags.target,
                  "A preset or a target file; mk2 by default")
      ->type_name("NAME|FILE");
  AddPrecisionFlags(command, options);
  command
      .add_option_function<std::string>(
          "--planning",
          [&](const std::string& way) {
            options.planning.with_neighbours = way == "neighbours";
          },
          "Plan each layer with its neighbours, the default, or alone")
      ->check(CLI::IsMember({"neighbours", "layers"}));
  command
      .add_option("--temporary-bytes", options.planning.temporary_bytes,
                  "Of a tile, for each op; by default, all that is free there")
      ->check(CLI::Range(int64_t{0}, kMaxTileBytes));
  command
      .add_option_function<Texts>(
          "--plan",
          [&](const Texts& texts) {
            for (const std::string& text : texts) {
              // Names may hold colons, but plans don't.
              const size_t colon = text.rfind(':');
              if (colon == std::string::npos)
                throw CLI::ValidationError("--plan",
                                           "expected NAME:PLAN, found " + text);
              options.planning.pinned[text.substr(0, colon)] =
                  text.substr(colon + 1);
            }
          },
          "Pins a plan, in the words of the report's `plans`")
      ->type_name("NAME:PLAN")
      ->allow_extra_args(false);
  command
      .add_option("--threads", options.threads,
                  "Host threads; one for each core by default")
      ->check(CLI::Range(1, kMaxThreads));
  command.add_flag("--json", flags.run.report.json, "Print the report as JSON");
  command
      .add_option("--report", flags.run.report.page,
                  "Write the report as a page")
      ->type_name("FILE.html");
  command
      .add_option("--trace", flags.run.report.trace,
                  "Write a trace that Perfetto opens")
      ->type_name("FILE.json");
  command
      .add_option("--dump-ir", options.dump_ir, "Write the IR after each pass")
      ->type_name("DIR");
}

void AddCommonFlags(CLI::App& command, Flags& flags) {
  Options& options = flags.options;
  command.add_option("MODEL", flags.model, "An ONNX file")->required();
  AddCompilerFlags(command, flags);
  command
      .add_option("--chips", options.chips, "For pipeline stages and replicas")
      ->check(CLI::Range(int64_t{1}, kMaxChips));
  command
      .add_option("--stage", options.stages,
                  "A node at which a new pipeline stage starts")
      ->type_name("NODE")
      ->allow_extra_args(false);
  command
      .add_option_function<std::string>(
          "--memory",
          [&](const std::string& mode) {
            options.memory =
                mode == "auto" ? MemoryMode::kAuto : MemoryMode::kOnChip;
          },
          "With on_chip, nothing is streamed from remote memory")
      ->check(CLI::IsMember({"auto", "on_chip"}));
  command
      .add_option_function<Texts>(
          "--dim",
          [&](const Texts& texts) {
            for (const std::string& text : texts) {
              const auto [name, sizes] = ParseSizes("--dim", text);
              options.dims[name] = sizes[0];
            }
          },
          "The size of an open dimension")
      ->type_name("NAME=N")
      ->allow_extra_args(false);
  command
      .add_option_function<Texts>(
          "--shape",
          [&](const Texts& texts) {
            for (const std::string& text : texts) {
              const auto [name, sizes] = ParseSizes("--shape", text);
              options.shapes[name] = sizes;
            }
          },
          "The shape of an input")
      ->type_name("NAME=N,N,...")
      ->allow_extra_args(false);
}

void AddPlanCommand(CLI::App& app, Flags& flags) {
  CLI::App& plan = *app.add_subcommand("plan", "Plan and time one layer");
  plan.require_subcommand(1);
  plan.footer("Example: tilewright plan matmul -m 1024 -k 1024 -n 64");
  CLI::App& conv = *plan.add_subcommand("conv", "A convolution");
  ConvLayer& layer = flags.plan.conv;
  auto add_list = [&](const std::string& name, Dims& dims,
                      const std::string& help) {
    return conv
        .add_option_function<std::vector<int64_t>>(
            name,
            [&dims](const std::vector<int64_t>& sizes) {
              dims.assign(sizes.begin(), sizes.end());
            },
            help)
        ->delimiter(',')
        ->type_name("N,N,...");
  };
  conv.add_option("--batch", layer.batch, "1 by default");
  conv.add_option("--in-channels", layer.in_channels, "Of all groups")
      ->required();
  conv.add_option("--out-channels", layer.out_channels, "Of all groups")
      ->required();
  conv.add_option("--groups", layer.groups, "1 by default");
  add_list("--field", layer.field, "The input's size along each axis")
      ->required();
  add_list("--kernel", layer.kernel, "Ones by default");
  add_list("--stride", layer.stride, "Ones by default");
  add_list("--dilation", layer.dilation, "Ones by default");
  add_list("--pads", layer.pads, "All beginnings, then all ends");
  conv.footer(
      "Example: tilewright plan conv --batch 4 --in-channels 64 --out-channels "
      "64 "
      "--field 56,56 --kernel 3,3 --pads 1,1,1,1 --precision fp16 --training");
  CLI::App& matmul =
      *plan.add_subcommand("matmul", "[m,k] times weights [k,n]");
  matmul.add_option("-m,--m", flags.plan.matmul.m, "Rows")->required();
  matmul.add_option("-k,--k", flags.plan.matmul.k, "Terms in a sum")
      ->required();
  matmul.add_option("-n,--n", flags.plan.matmul.n, "Columns")->required();
  matmul.add_option("--groups", flags.plan.matmul.groups, "1 by default");
  matmul.footer(
      "Example: tilewright plan matmul -m 1024 -k 1024 -n 64 --precision fp16");
  for (CLI::App* command : {&conv, &matmul}) {
    command->add_flag("--training,--train", flags.plan.training,
                      "Add both gradients and an SGD update");
    AddCompilerFlags(*command, flags);
  }
}

void AddInputFlag(CLI::App& command, Flags& flags) {
  command
      .add_option("--input", flags.inputs,
                  "An input, from .npy, .npz or ONNX .pb")
      ->type_name("NAME=FILE")
      ->allow_extra_args(false);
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
  AddTypeFlag(command, "--optimizer-state", training.optimizer_state,
              "The type of momentum and the other moments");
  command
      .add_option("--master-weights", training.master_weights,
                  "With off, weights are kept only in 16 bits")
      ->type_name("on|off");
  command.add_flag("--stochastic-rounding", training.stochastic_rounding,
                   "For weights and state that go to 16 bits");
}

// These go in a group, so that `estimate` can tie them to --train.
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
  command
      .add_option_function<std::vector<std::string>>(
          "--set",
          [&](const std::vector<std::string>& texts) {
            for (const std::string& text : texts) {
              const std::pair<std::string, std::string> parts =
                  absl::StrSplit(text, absl::MaxSplits('=', 1));
              OptimizerSetting& setting =
                  optimizer.settings.emplace_back(parts.first);
              if (!absl::SimpleAtod(parts.second, &setting.value)) {
                throw CLI::ValidationError("--set",
                                           "expected NAME=0.9, found " + text);
              }
            }
          },
          "A hyper-parameter, by PyTorch's name; a switch is 0 or 1")
      ->type_name("NAME=X")
      ->allow_extra_args(false);
  command.add_option_function<double>(
      "--clip-norm",
      [&](double norm) { optimizer.clip_groups.push_back({norm}); },
      "The greatest norm of all gradients together");
  command.add_option("--batches-per-step", training.batches_per_step,
                     "Updates in one loop on the device");
  command.add_option("--accumulation", training.accumulation,
                     "Micro-batches in one update");
  command
      .add_option("--replicas", training.replicas,
                  "Copies of the model, each with micro-batches of its own")
      ->check(CLI::Range(int64_t{1}, kMaxChips));
  command.add_flag("--shard-optimizer", training.shard_optimizer,
                   "Each replica keeps a share of the optimizer's state");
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
      ->check(CLI::PositiveNumber);
  command
      .add_option("--epochs", flags.schedule.epochs,
                  "In all, counting those before --resume")
      ->check(CLI::PositiveNumber);
  command.add_option("--seed", flags.training.seed,
                     "For shuffling and dropout");
  CLI::Option* checkpoint =
      command
          .add_option("--checkpoint", flags.schedule.checkpoint,
                      "Written after each epoch, and on Ctrl-C")
          ->type_name("FILE");
  command
      .add_option("--checkpoint-every", flags.schedule.checkpoint_every,
                  "Also write it after this many steps")
      ->check(CLI::PositiveNumber)
      ->needs(checkpoint);
  command.add_flag("--resume", flags.resume, "Go on from the checkpoint")
      ->needs(checkpoint);
  command
      .add_option("--export", flags.export_path,
                  "Write the trained model as ONNX")
      ->type_name("FILE");
}

void AddTrainSwitch(CLI::App& command, Flags& flags) {
  CLI::Option* of_training = command.add_flag(
      "--train", flags.estimate_training, "Of a training step; needs no data");
  for (CLI::Option* option :
       AddTrainingFlags(command, flags.train).get_options()) {
    if (option->get_name() != "--help") option->needs(of_training);
  }
}

void AddSweepCommand(CLI::App& app, Flags& flags) {
  CLI::App& sweep = *app.add_subcommand(
      "sweep", "Estimate a model on many chips and settings");
  AddCommonFlags(sweep, flags);
  for (const char* name : {"--trace", "--dump-ir"})
    sweep.remove_option(sweep.get_option(name));
  sweep.get_option("--report")->description("Write the Pareto plots as a page");
  sweep
      .add_option_function<Texts>(
          "--vary",
          [&](const Texts& texts) {
            for (const std::string& text : texts) {
              const size_t equals = text.rfind('=');
              if (equals == std::string::npos) {
                throw CLI::ValidationError(
                    "--vary", "expected NAME=A,B,..., found " + text);
              }
              const Texts values = absl::StrSplit(text.substr(equals + 1), ',',
                                                  absl::SkipEmpty());
              flags.sweep.axes.push_back({text.substr(0, equals), values});
            }
          },
          "A field of the target, an open dimension, batch, precision, chips "
          "or target")
      ->type_name("NAME=A,B,...")
      ->allow_extra_args(false)
      ->required();
  sweep.add_option("--csv", flags.sweep.csv, "Write the rows, as they finish")
      ->type_name("FILE");
  AddTrainSwitch(sweep, flags);
  sweep.footer(
      "Example: tilewright sweep resnet50.onnx --vary tile_bytes=256KiB,624KiB "
      "--vary precision=fp32,fp16 --csv sweep.csv --report sweep.html");
}

// A report must not replace the model, or another of the command's files.
absl::Status CheckFilesDiffer(const Flags& flags) {
  std::set<std::filesystem::path> seen;
  for (const std::string& path : {flags.model, flags.train.schedule.checkpoint,
                                  flags.train.export_path}) {
    if (!path.empty())
      seen.insert(
          std::filesystem::weakly_canonical(std::filesystem::absolute(path)));
  }
  for (const std::string& path :
       {flags.run.report.page, flags.run.report.trace, flags.sweep.csv}) {
    if (!path.empty() && !seen.insert(std::filesystem::weakly_canonical(
                                          std::filesystem::absolute(path)))
                              .second)
      return Invalid(Quoted(path),
                     " is named twice, but a report needs a file of its own");
  }
  return absl::OkStatus();
}

absl::Status RunOnTarget(Flags& flags, const CLI::App& chosen) {
  const std::string& command = chosen.get_name();
  ABSL_ASSIGN_OR_RETURN(flags.options.target, LoadTarget(flags.target));
  ABSL_RETURN_IF_ERROR(CheckFilesDiffer(flags));
  flags.options.on_phase = ShowStatus;
  ReportFlags& report = flags.run.report;
  report.title = std::filesystem::path(flags.model).filename();
  if (command == "plan")
    return PlanCommand(chosen.got_subcommand("conv"), flags.plan, flags.options,
                       report);
  ABSL_ASSIGN_OR_RETURN(const Model model, [&] {
    const Phase phase(flags.options.on_phase, "Reading the model");
    return Model::Load(flags.model);
  }());
  ABSL_ASSIGN_OR_RETURN(TensorMap feeds, ReadInputs(model, flags.inputs));
  if (command == "run")
    return RunCommand(model, flags.options, std::move(feeds), flags.run);
  if (command == "compare")
    return CompareCommand(model, flags.options, std::move(feeds), flags.run);
  if (command == "train")
    return TrainCommand(model, flags.options, flags.train, report);
  if (command == "sweep") {
    return SweepCommand(model, flags.options,
                        flags.estimate_training
                            ? std::optional(TrainingOf(model, flags.train))
                            : std::nullopt,
                        flags.sweep, report);
  }
  return flags.estimate_training
             ? EstimateTrainingCommand(model, flags.options, feeds, flags.train,
                                       report)
             : EstimateCommand(model, flags.options, feeds, report);
}

int Main(int argc, char** argv) {
  // Under `bazel run`, relative paths still mean the user's own folder.
  if (const char* folder = std::getenv("BUILD_WORKING_DIRECTORY")) {
    std::filesystem::current_path(folder);
  }
  Flags flags;
  CLI::App app(
      "Compiles an ONNX model for a tile-based accelerator, and simulates it.",
      "tilewright");
  app.require_subcommand(1);
  app.footer(
      "Example: tilewright estimate resnet50.onnx --report r.html\n\n"
      "Exit codes: 0 done, 1 failed, 2 bad usage, 3 does not fit.");

  CLI::App& run = *app.add_subcommand("run", "Run a model on the simulator");
  AddCommonFlags(run, flags);
  AddInputFlag(run, flags);
  run.add_option("--output", flags.run.output_folder,
                 "Write each output as NAME.npy")
      ->type_name("DIR");
  run.add_flag("--check", flags.run.check,
               "Compare the outputs with the host backend's");
  run.add_flag("--checked", flags.options.checked,
               "Trap faults of the tile program; slower");
  run.add_option("--seed", flags.run.seed, "For the inputs that are not given");
  run.footer(
      "Example: tilewright run resnet50.onnx --input x=photo.npy --output out "
      "--check");

  CLI::App& estimate = *app.add_subcommand(
      "estimate", "Find fit and cycles, computing no values");
  AddCommonFlags(estimate, flags);
  AddInputFlag(estimate, flags);
  AddTrainSwitch(estimate, flags);
  estimate.footer(
      "Example: tilewright estimate resnet50.onnx --dim batch=4 --report "
      "r.html");

  CLI::App& train =
      *app.add_subcommand("train", "Train a model on the simulator");
  AddCommonFlags(train, flags);
  AddScheduleFlags(train, flags.train);
  AddTrainingFlags(train, flags.train);
  train.footer(
      "Example: tilewright train cnn.onnx --data digits --batch 32 --optimizer "
      "adamw --lr 0.003 --epochs 8 --checkpoint run.ckpt --resume");

  CLI::App& compare = *app.add_subcommand(
      "compare", "Find each layer's error against fp32; of fp16 by default");
  AddCommonFlags(compare, flags);
  AddInputFlag(compare, flags);
  compare.add_option("--seed", flags.run.seed,
                     "For the inputs that are not given");
  compare
      .add_option("--tolerance", flags.run.tolerance,
                  "The relative error past which a layer is wrong")
      ->capture_default_str();
  compare.footer(
      "Example: tilewright compare resnet50.onnx --input x=photo.npy "
      "--precision fp8 --target c600");

  AddPlanCommand(app, flags);
  AddSweepCommand(app, flags);

  std::string before;
  std::string after;
  CLI::App& diff = *app.add_subcommand(
      "diff", "Show what changed between two runs, by layer");
  diff.add_option("A", before, "A report, as --json prints it")->required();
  diff.add_option("B", after, "Another")->required();
  diff.footer("Example: tilewright diff fp32.json fp16.json");

  std::string preset;
  CLI::App& targets =
      *app.add_subcommand("targets", "List the presets, or print one to edit");
  targets.add_option("NAME", preset, "A preset");
  targets.footer("Example: tilewright targets mk2 > my_chip.txtpb");

  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? kDone : kBadUsage;
  }
  if (diff.parsed()) return Finish(DiffCommand(before, after));
  return Finish(targets.parsed()
                    ? TargetsCommand(preset)
                    : RunOnTarget(flags, *app.get_subcommands()[0]));
}

}  // namespace
}  // namespace tilewright

int main(int argc, char** argv) {
  try {
    return tilewright::Main(argc, argv);
  } catch (const std::bad_alloc&) {
    return tilewright::Finish(
        absl::ResourceExhaustedError("the host is out of memory"));
  } catch (const std::exception& error) {
    return tilewright::Finish(absl::InternalError(error.what()));
  }
}
