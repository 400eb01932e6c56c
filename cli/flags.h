// The flags that several commands share.

#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "CLI/CLI.hpp"  // IWYU pragma: export
#include "cli/commands.h"
#include "cli/llm_command.h"
#include "cli/plan_command.h"
#include "cli/sweep_command.h"
#include "cli/train_command.h"

namespace tilewright {

using Texts = std::vector<std::string>;

struct Flags {
  std::string model;
  std::string target = "mk2";
  std::vector<std::string> inputs;
  std::vector<std::string> calibration;
  std::string executable;  // That `compile` writes.
  Options options;
  RunFlags run;
  TrainFlags train;
  PlanFlags plan;
  SweepFlags sweep;
  LlmFlags llm;
  bool estimate_training = false;
};

// Refuses an empty path, as from a shell variable that isn't set.
CLI::Option* AddPathFlag(CLI::App& command, const std::string& name,
                         std::string& path, const std::string& form,
                         const std::string& help);

// Calls `parse` for each use of the flag. If that returns false, the error says
// that `form` was expected.
CLI::Option* AddRepeatedFlag(CLI::App& command, const std::string& name,
                             const std::string& form, const std::string& help,
                             std::function<bool(const std::string&)> parse);

// Adds the flag of one row of compiler/option_table.h.
void AddOptionFlag(CLI::App& command, Options& options, std::string_view name);
// Those that a single layer takes too.
void AddCompilerFlags(CLI::App& command, Flags& flags);
// Those, the model, and all others for compiling one.
void AddCommonFlags(CLI::App& command, Flags& flags);
void AddInputFlag(CLI::App& command, Flags& flags);

// Gives their group.
CLI::App& AddTrainingFlags(CLI::App& parent, TrainFlags& flags);
void AddScheduleFlags(CLI::App& command, TrainFlags& flags);
// --train, and the training flags, which then need it.
void AddTrainSwitch(CLI::App& command, Flags& flags);

// Those of LanguageOptions, and then those for prompts.
void AddLanguageFlags(CLI::App& parent, LlmFlags& flags);
void AddGenerateFlags(CLI::App& parent, LlmFlags& flags);

void AddPlanCommand(CLI::App& app, Flags& flags);
void AddSweepCommand(CLI::App& app, Flags& flags);
void AddLlmCommand(CLI::App& app, Flags& flags);

}  // namespace tilewright
