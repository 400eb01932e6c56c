// The flags that say how to compile.

#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "cli/flags.h"
#include "compiler/option_table.h"

namespace tilewright {
namespace {

using Kind = OptionRow::Kind;

CLI::Option* AddFlag(CLI::App& command, Options& options,
                     const OptionRow& row) {
  std::string flag = "--" + absl::StrReplaceAll(row.name, {{"_", "-"}});
  if (row.kind >= Kind::kNames) flag.pop_back();
  auto set = [&options, &row, flag](const std::string& key,
                                    const std::string& value) {
    if (const absl::Status status = row.set(options, key, value); !status.ok())
      throw CLI::ValidationError(flag, std::string(status.message()));
  };
  auto single = [&](const std::string& form) {
    return command
        .add_option_function<std::string>(
            flag, [=](const std::string& value) { set("", value); })
        ->type_name(form);
  };
  // Unless `separator` is empty, each use is a name, that mark and a value. The
  // name may hold the mark too.
  auto repeated = [&](const std::string& form, std::string_view separator) {
    return AddRepeatedFlag(
        command, flag, form, "", [=](const std::string& text) {
          const size_t at = separator.empty() ? 0 : text.rfind(separator);
          if (at == std::string::npos || (separator == "=" && at == 0))
            return false;
          set(text.substr(0, at), text.substr(at + separator.size()));
          return true;
        });
  };
  switch (row.kind) {
    case Kind::kSwitch:
      return command.add_flag_function(
          flag, [=](int64_t on) { set("", on > 0 ? "1" : "0"); });
    case Kind::kChoice:
      return single("TEXT")->check(CLI::IsMember(row.choices));
    case Kind::kChoiceByGlob:
      return AddRepeatedFlag(
          command, flag,
          absl::StrCat("[GLOB=]{", absl::StrJoin(row.choices, ","), "}"), "",
          [=](const std::string& text) {
            const size_t end = text.rfind('=') + 1;
            set(text.substr(0, end > 0 ? end - 1 : 0), text.substr(end));
            return true;
          });
    case Kind::kCount:
      return single("INT");
    case Kind::kBytes:
      return single("INT")->transform(CLI::AsSizeValue(/*kb_is_1000=*/true));
    case Kind::kFolder:
      return single("DIR");
    case Kind::kNames:
      return repeated("NAME", "");
    case Kind::kSizeByName:
      return repeated("NAME=4", "=");
    case Kind::kShapeByName:
      return repeated("NAME=1,3,224,224", "=");
    case Kind::kTextByName:
      return repeated("NAME:PLAN", ":");
  }
  return nullptr;
}

void AddFlags(CLI::App& command, Options& options, OptionRow::Scope scope) {
  for (const OptionRow& row : OptionTable()) {
    if (row.scope == scope)
      AddFlag(command, options, row)->description(row.help);
  }
}

std::string RefuseEmpty(const std::string& path) {
  return path.empty() ? "the path is empty" : "";
}

}  // namespace

CLI::Option* AddRepeatedFlag(CLI::App& command, const std::string& name,
                             const std::string& form, const std::string& help,
                             std::function<bool(const std::string&)> parse) {
  return command
      .add_option_function<Texts>(
          name,
          [=, parse = std::move(parse)](const Texts& texts) {
            for (const std::string& text : texts) {
              if (parse(text)) continue;
              throw CLI::ValidationError(
                  name, absl::StrCat("expected ", form, ", found ", text));
            }
          },
          help)
      ->type_name(form)
      ->allow_extra_args(false);
}

CLI::Option* AddPathFlag(CLI::App& command, const std::string& name,
                         std::string& path, const std::string& form,
                         const std::string& help) {
  return command.add_option(name, path, help)
      ->type_name(form)
      ->check(RefuseEmpty);
}

void AddOptionFlag(CLI::App& command, Options& options, std::string_view name) {
  const OptionRow& row = OptionNamed(name);
  AddFlag(command, options, row)->description(row.help);
}

void AddCompilerFlags(CLI::App& command, Flags& flags) {
  command
      .add_option("--target", flags.target,
                  "A preset or a target file; mk2 by default")
      ->type_name("NAME|FILE");
  AddFlags(command, flags.options, OptionRow::Scope::kAll);
  command.get_option("--dump-ir")->check(RefuseEmpty);
  command.add_flag("--json", flags.run.report.json, "Print the report as JSON");
  AddPathFlag(command, "--report", flags.run.report.page, "FILE.html",
              "Write the report as a page");
  AddPathFlag(command, "--trace", flags.run.report.trace, "FILE.json",
              "Write a trace that Perfetto opens");
}

void AddCommonFlags(CLI::App& command, Flags& flags) {
  command.add_option("MODEL", flags.model, "An ONNX file")->required();
  AddCompilerFlags(command, flags);
  AddFlags(command, flags.options, OptionRow::Scope::kModel);
  command
      .add_option("--calibration", flags.calibration,
                  "One sample's inputs, which fix the scales of fp8")
      ->type_name("FILE")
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
