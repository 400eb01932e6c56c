// The tilewright command: its subcommands, and which function each calls.

#include <csignal>
#include <cstdlib>
#include <filesystem>
#include <iostream>
#include <new>
#include <set>

#include "absl/algorithm/container.h"
#include "cli/diff_command.h"
#include "cli/flags.h"
#include "cli/tensor_files.h"
#include "cli/terminal.h"
#include "runtime/compile_to_file.h"
#include "support/decimal.h"
#include "support/text.h"
#include "support/version.h"

namespace tilewright {
namespace {

// `files` are the model's and the inputs', and `outputs` the model's.
absl::Status CheckFiles(Flags& flags, Paths files,
                        const std::vector<Declaration>& outputs) {
  Texts targets = {flags.target};
  for (const auto& [name, values] : flags.sweep.axes) {
    if (name == "target")
      targets.insert(targets.end(), values.begin(), values.end());
  }
  for (const std::string& target : targets)
    std::ranges::move(TargetFiles(target), std::back_inserter(files));
  files.emplace_back(flags.train.data);
  for (const auto& file : NpyFilesIn(flags.train.data)) files.push_back(file);
  const Paths results = {
      flags.executable,       flags.run.report.page,
      flags.run.report.trace, flags.sweep.csv,
      flags.sweep.resume,     flags.train.schedule.checkpoint,
      flags.train.export_path};
  ABSL_RETURN_IF_ERROR(CheckResults(files, results));
  Paths& taken = flags.run.taken = std::move(files);
  taken.insert(taken.end(), results.begin(), results.end());
  if (flags.run.output_folder.empty()) return absl::OkStatus();
  std::set<std::string> names;
  for (const Declaration& output : outputs) names.insert(output.name);
  ABSL_RETURN_IF_ERROR(
      CheckResults(taken, OutputPaths(flags.run.output_folder, names)));
  // Nor can the folder itself be another result's file.
  return CheckResults({flags.run.output_folder}, results);
}

// Also has the feeds' shapes take the place of others that the flags give.
absl::StatusOr<TensorMap> ReadFeeds(const Model& model, Flags& flags) {
  Paths files = model.files();
  ABSL_ASSIGN_OR_RETURN(TensorMap feeds,
                        ReadInputs(model, flags.inputs, files));
  for (const std::string& sample : flags.calibration) {
    ABSL_ASSIGN_OR_RETURN(flags.options.calibration.emplace_back(),
                          ReadInputs(model, {sample}, files));
  }
  ABSL_RETURN_IF_ERROR(CheckFiles(flags, std::move(files), model.outputs()));
  if (feeds.empty() || flags.estimate_training) return feeds;
  ABSL_RETURN_IF_ERROR(CheckOptions(model, flags.options));
  ABSL_RETURN_IF_ERROR(BindInputs(model, flags.options, feeds).status());
  for (const auto& [name, flagged] :
       BindInputs(model, flags.options, {}).value_or(Bindings())) {
    const auto feed = feeds.find(name);
    if (feed == feeds.end() || feed->second.type() == flagged.type) continue;
    flags.options.shapes[name] = feed->second.shape();
    std::cerr << absl::StrCat("warning: the input ", Quoted(name), " is ",
                              feed->second.type(), " as in its file, not ",
                              flagged.type, " as in the flags\n");
  }
  return feeds;
}

absl::Status RunExecutable(Flags& flags, const CLI::App& chosen) {
  const std::set<std::string> open = {
      "MODEL",     "--input",       "--output", "--seed",   "--checked",
      "--threads", "--target",      "--json",   "--report", "--trace",
      "--cache",   "--cache-bytes", "--chips"};
  for (const CLI::Option* option : chosen.parse_order()) {
    if (!open.contains(option->get_name())) {
      return Invalid(option->get_name(), " needs the ONNX model, but ",
                     Quoted(flags.model), " is compiled already");
    }
  }
  LoadOptions how{.threads = flags.options.threads,
                  .checked = flags.options.checked,
                  .chips = flags.options.chips,
                  .seed = flags.options.seed};
  if (chosen.count("--target") > 0) how.target = flags.options.target;
  ABSL_ASSIGN_OR_RETURN(auto session, InferenceSession::Load(flags.model, how));
  ABSL_ASSIGN_OR_RETURN(TensorMap feeds, ReadFeeds(session.model(), flags));
  if (chosen.get_name() == "run")
    return RunSession(session, flags.options, feeds, flags.run).status();
  ABSL_ASSIGN_OR_RETURN(const Profile profile, session.Report());
  return PrintVerdict(profile, flags.run.report);
}

absl::Status RunLanguageModel(Flags& flags) {
  ABSL_ASSIGN_OR_RETURN(const auto source, LanguageSource::Open(flags.model));
  ABSL_RETURN_IF_ERROR(CheckFiles(flags, source.files(), {}));
  return LlmCommand(source, flags.options, flags.llm, flags.run.report);
}

absl::Status RunSweep(Flags& flags) {
  Texts paths = flags.sweep.more_models;
  paths.insert(paths.begin(), flags.model);
  SweepOptions how{.language = flags.llm.language,
                   .goals = flags.sweep.goals,
                   .resume = flags.sweep.resume};
  std::vector<SweptModel> models;
  Paths files;
  for (const std::string& path : paths) {
    const Phase phase(flags.options.on_phase, "Reading the model");
    ABSL_ASSIGN_OR_RETURN(
        SweptModel model,
        OpenToSweep(path, path, flags.sweep.axes, how.language));
    models.push_back(std::move(model));
    std::visit(
        [&](const auto& one) {
          files.insert(files.end(), one.files().begin(), one.files().end());
        },
        models.back().model);
  }
  const auto* first = std::get_if<Model>(&models[0].model);
  if ((first == nullptr || paths.size() > 1) &&
      (flags.estimate_training || !flags.calibration.empty()))
    return Invalid("--train and --calibration are for one ONNX model");
  if (!flags.calibration.empty())
    ABSL_RETURN_IF_ERROR(ReadFeeds(*first, flags).status());
  if (flags.estimate_training) how.training = TrainingOf(*first, flags.train);
  ABSL_RETURN_IF_ERROR(CheckFiles(flags, std::move(files), {}));
  return SweepCommand(models, flags.options, how, flags.sweep,
                      flags.run.report);
}

absl::Status RunOnTarget(Flags& flags, const CLI::App& chosen) {
  const std::string& command = chosen.get_name();
  ABSL_ASSIGN_OR_RETURN(flags.options.target, LoadTarget(flags.target));
  flags.options.on_phase = ShowStatus;
  if (!flags.run.report.page.empty() &&
      (command == "estimate" || command == "run" || command == "llm") &&
      chosen.count("--what-if") == 0)
    flags.options.what_if = true;
  ReportFlags& report = flags.run.report;
  report.title = std::filesystem::path(flags.model).filename();
  if (command == "plan") {
    ABSL_RETURN_IF_ERROR(CheckFiles(flags, {}, {}));
    return PlanCommand(chosen.got_subcommand("conv"), flags.plan, flags.options,
                       report);
  }
  if (command == "llm") return RunLanguageModel(flags);
  if (command == "sweep") return RunSweep(flags);
  if (LanguageSource::IsConfig(flags.model)) {
    return Invalid(Quoted(flags.model), " is a folder or a config, but ",
                   command,
                   " takes an ONNX file. For a language model, use llm");
  }
  if ((command == "run" || command == "estimate") && IsExecutable(flags.model))
    return RunExecutable(flags, chosen);
  ABSL_ASSIGN_OR_RETURN(const Model model, [&] {
    const Phase phase(flags.options.on_phase, "Reading the model");
    return Model::Open(flags.model, command == "estimate"
                                        ? ExternalWeights::kLeave
                                        : ExternalWeights::kRead);
  }());
  ABSL_ASSIGN_OR_RETURN(TensorMap feeds, ReadFeeds(model, flags));
  if (command == "run")
    return RunCommand(model, flags.options, std::move(feeds), flags.run);
  if (command == "compile")
    return CompileCommand(model, flags.options, flags.executable, report);
  if (command == "compare")
    return CompareCommand(model, flags.options, std::move(feeds), flags.run);
  if (command == "train")
    return TrainCommand(model, flags.options, flags.train, report);
  return flags.estimate_training
             ? EstimateTrainingCommand(model, flags.options, feeds, flags.train,
                                       report)
             : EstimateCommand(model, flags.options, feeds, report);
}

// CLI11 reads 010 as eight.
void ReadIntegersInDecimal(CLI::App& command) {
  for (CLI::Option* option : command.get_options()) {
    const std::string type = option->get_type_name();
    if (type.starts_with("INT") || type.starts_with("UINT") ||
        type.starts_with("N,"))
      option->transform(WithoutLeadingZeros);
  }
  for (CLI::App* inner : command.get_subcommands({}))
    ReadIntegersInDecimal(*inner);
}

int Main(int argc, char** argv) {
  // Under `bazel run`, relative paths still mean the user's own folder.
  if (const char* folder = std::getenv("BUILD_WORKING_DIRECTORY")) {
    std::filesystem::current_path(folder);
  }
  // So that a write past the limit on file sizes fails like any other.
  std::signal(SIGXFSZ, SIG_IGN);
  Flags flags;
  CLI::App app(
      "Compiles a model for a tile-based accelerator, and simulates it.",
      "tilewright");
  app.require_subcommand(1);
  app.set_version_flag("--version", kRelease);
  app.footer(
      "Example: tilewright estimate resnet50.onnx --report r.html\n\n"
      "Exit codes: 0 done, 1 failed, 2 bad usage, 3 does not fit.");

  CLI::App& run = *app.add_subcommand("run", "Run a model on the simulator");
  AddCommonFlags(run, flags);
  AddInputFlag(run, flags);
  AddPathFlag(run, "--output", flags.run.output_folder, "DIR",
              "Write each output as NAME.npy");
  run.add_flag("--check", flags.run.check,
               "Compare the outputs with the host backend's");
  AddOptionFlag(run, flags.options, "checked");
  AddOptionFlag(run, flags.options, "seed");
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

  for (CLI::App* command : {&run, &estimate})
    command->get_option("MODEL")->description("An ONNX file, or an executable");

  CLI::App& compile = *app.add_subcommand(
      "compile", "Save a model as an executable, for run and estimate");
  AddCommonFlags(compile, flags);
  AddPathFlag(compile, "-o,--output", flags.executable, "FILE",
              "The executable")
      ->required();
  compile.footer(
      "Example: tilewright compile resnet50.onnx --precision fp16 -o "
      "resnet50.twx");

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
  AddOptionFlag(compare, flags.options, "seed");
  compare
      .add_option("--tolerance", flags.run.tolerance,
                  "The relative error past which a layer is wrong")
      ->capture_default_str();
  compare.add_option("--max-error", flags.run.max_error,
                     "Also find the layers to keep wide for this output error");
  compare.footer(
      "Example: tilewright compare resnet50.onnx --input x=photo.npy "
      "--precision fp8 --target c600");

  AddLlmCommand(app, flags);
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

  ReadIntegersInDecimal(app);
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    if (app.get_subcommands().empty() && app.remaining_size() > 0 &&
        error.get_exit_code() != 0)
      std::cerr << "There is no command " << Quoted(app.remaining()[0]) << "\n";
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
