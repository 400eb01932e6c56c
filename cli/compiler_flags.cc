// The flags that say how to compile.

#include <utility>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "cli/flags.h"

namespace tilewright {
namespace {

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

}  // namespace

CLI::Option* AddPathFlag(CLI::App& command, const std::string& name,
                         std::string& path, const std::string& form,
                         const std::string& help) {
  return command.add_option(name, path, help)
      ->type_name(form)
      ->check([](const std::string& text) {
        return text.empty() ? "the path is empty" : "";
      });
}

void AddCompilerFlags(CLI::App& command, Flags& flags) {
  Options& options = flags.options;
  command
      .add_option("--target", flags.target,
                  "A preset or a target file; mk2 by default")
      ->type_name("NAME|FILE");
  command
      .add_option("--chips", options.chips, "For pipeline stages and replicas")
      ->check(CLI::Range(int64_t{1}, kMaxChips));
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
  AddPathFlag(command, "--report", flags.run.report.page, "FILE.html",
              "Write the report as a page");
  AddPathFlag(command, "--trace", flags.run.report.trace, "FILE.json",
              "Write a trace that Perfetto opens");
  AddPathFlag(command, "--dump-ir", options.dump_ir, "DIR",
              "Write the IR after each pass");
}

void AddCommonFlags(CLI::App& command, Flags& flags) {
  Options& options = flags.options;
  command.add_option("MODEL", flags.model, "An ONNX file")->required();
  AddCompilerFlags(command, flags);
  command
      .add_option("--cache", options.cache.folder,
                  "Keep compiled programs here, and reuse them")
      ->type_name("DIR");
  command
      .add_option("--cache-bytes", options.cache.max_bytes,
                  "The most that the cache holds; 2GiB by default")
      ->transform(CLI::AsSizeValue(/*kb_is_1000=*/true))
      ->check(CLI::Range(int64_t{0}, INT64_MAX));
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
              if (!options.dims.emplace(name, sizes[0]).second)
                throw CLI::ValidationError("--dim", name + " is given twice");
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
              if (!options.shapes.emplace(name, sizes).second)
                throw CLI::ValidationError("--shape", name + " is given twice");
            }
          },
          "The shape of an input")
      ->type_name("NAME=N,N,...")
      ->allow_extra_args(false);
}

void AddInputFlag(CLI::App& command, Flags& flags) {
  command
      .add_option("--input", flags.inputs,
                  "An input, from .npy, .npz or ONNX .pb")
      ->type_name("NAME=FILE")
      ->allow_extra_args(false);
}

}  // namespace tilewright
