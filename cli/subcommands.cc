// The subcommands that have many flags of their own.

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "cli/flags.h"

namespace tilewright {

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
    command
        ->add_option_function<std::string>(
            "--remote",
            [&flags](const std::string& word) {
              flags.plan.conv.remote = flags.plan.matmul.remote =
                  ParseRemoteTensors(word).value();
            },
            "What starts in remote memory. With all, the result ends there")
        ->check(CLI::IsMember({"none", "weights", "all"}));
    AddCompilerFlags(*command, flags);
  }
}

void AddSweepCommand(CLI::App& app, Flags& flags) {
  CLI::App& sweep = *app.add_subcommand(
      "sweep", "Estimate a model on many chips and settings");
  AddCommonFlags(sweep, flags);
  for (const char* name : {"--trace", "--dump-ir", "--what-if"})
    sweep.remove_option(sweep.get_option(name));
  sweep.get_option("--report")->description("Write the Pareto plots as a page");
  AddRepeatedFlag(
      sweep, "--vary", "NAME=A,B,...",
      "A field of the target, an open dimension, batch, precision, "
      "weights, group_size, chips, target, or a language model's option",
      [&](const std::string& text) {
        const size_t equals = text.rfind('=');
        if (equals == std::string::npos) return false;
        const Texts values =
            absl::StrSplit(text.substr(equals + 1), ',', absl::SkipEmpty());
        flags.sweep.axes.push_back({text.substr(0, equals), values});
        return true;
      })
      ->required();
  AddPathFlag(sweep, "--csv", flags.sweep.csv, "FILE",
              "Write the rows, as they finish");
  sweep.add_option("MORE", flags.sweep.more_models,
                   "Further models, for the same points");
  AddRepeatedFlag(sweep, "--limit", "COLUMN=X",
                  "The worst value that a column may have, as in area_mm2=600",
                  [&](const std::string& text) {
                    const std::pair<std::string, std::string> parts =
                        absl::StrSplit(text, absl::MaxSplits('=', 1));
                    return absl::SimpleAtod(
                        parts.second, &flags.sweep.goals.limits[parts.first]);
                  });
  sweep
      .add_option("--pareto", flags.sweep.goals.pareto,
                  "The columns of the Pareto front")
      ->type_name("COLUMN,COLUMN")
      ->delimiter(',')
      ->allow_extra_args(false);
  AddPathFlag(sweep, "--resume", flags.sweep.resume, "FILE",
              "Keep the finished rows there, and skip those that it has");
  AddTrainSwitch(sweep, flags);
  AddLanguageFlags(sweep, flags.llm);
  sweep.get_option("MODEL")->description(
      "An ONNX file, or a language model as for llm");
  sweep.footer(
      "Example: tilewright sweep resnet50.onnx --vary tile_bytes=256KiB,624KiB "
      "--vary precision=fp32,fp16 --csv sweep.csv --report sweep.html");
}

void AddLlmCommand(CLI::App& app, Flags& flags) {
  CLI::App& llm = *app.add_subcommand(
      "llm", "Estimate a language model's speed, or generate tokens");
  AddCommonFlags(llm, flags);
  llm.get_option("MODEL")->description(
      "A Hugging Face folder, a config file, or an ONNX decoder");
  for (const char* name :
       {"--dim", "--shape", "--calibration", "--plan", "--weight-input"})
    llm.remove_option(llm.get_option(name));
  AddOptionFlag(llm, flags.options, "checked");
  AddLanguageFlags(llm, flags.llm);
  AddGenerateFlags(llm, flags.llm);
  llm.footer(
      "Example: tilewright llm examples/llama-3.1-8b.json --target n300 "
      "--chips 8 --weights bfp8 --batch 32");
}

}  // namespace tilewright
