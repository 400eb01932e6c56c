#include "runtime/compile_to_file.h"

#include <fstream>
#include <string>
#include <system_error>
#include <utility>

#include "absl/time/clock.h"
#include "backend/timing/joint_profile.h"
#include "backend/timing/package_profile.h"
#include "compiler/compiler.h"
#include "runtime/absent_weights.h"
#include "runtime/calibration.h"
#include "runtime/inference_session.h"
#include "runtime/misfit.h"
#include "runtime/model_notes.h"
#include "runtime/store/executable_file.h"
#include "support/files.h"
#include "support/text.h"

namespace tilewright {
namespace {

absl::Status NotStatic(std::string_view cause) {
  return Unsupported("an executable is one program with fixed shapes, but ",
                     cause, ". Run the model itself, with a compile cache");
}

absl::StatusOr<Graph> ImportWhole(const Model& model, const Bindings& inputs) {
  constexpr std::string_view kComputed =
      "a shape in this model depends on what it computes";
  if (model.segment_count() > 1) return NotStatic(kComputed);
  absl::StatusOr<ImportedSegment> imported = model.Import(0, inputs);
  if (absl::IsFailedPrecondition(imported.status()))
    return NotStatic(imported.status().message());
  ABSL_RETURN_IF_ERROR(imported.status());
  if (imported->cut_before) return NotStatic(kComputed);
  for (const Op& op : imported->graph.ops()) {
    if (const absl::Status status = CanLower(op); !status.ok())
      return NotStatic(absl::StrCat(op.origin.ToString(),
                                    " runs on the host: ", status.message()));
  }
  return std::move(imported->graph);
}

ExecutableFile PortsOf(const Model& model, const Graph& graph,
                       Bindings bindings) {
  ExecutableFile file;
  for (const Declaration& input : model.inputs())
    file.inputs.emplace_back(input.name, bindings[input.name].type);
  for (const ValueId input : graph.inputs())
    file.operands.emplace_back(graph.input_name(input), graph.type(input));
  for (const auto& [name, value] : graph.outputs()) {
    file.results.emplace_back(name, graph.type(value));
    bindings[name].type = graph.type(value);
  }
  for (const Declaration& output : model.outputs())
    file.outputs.emplace_back(output.name, bindings[output.name].type);
  return file;
}

}  // namespace

absl::StatusOr<Profile> CompileToFile(const Model& model,
                                      const Options& options,
                                      const std::filesystem::path& path) {
  const absl::Time start = absl::Now();
  if (options.backend != BackendKind::kSimulator)
    return Invalid("the host backend makes no executable");
  ABSL_RETURN_IF_ERROR(CheckCanRun(model, options));
  ABSL_RETURN_IF_ERROR(CheckResults(model.files(), {path}));
  for (const auto* ports : {&model.inputs(), &model.outputs()}) {
    for (const Declaration& port : *ports) {
      if (port.is_plain()) continue;
      return NotStatic(
          absl::StrCat(Quoted(port.name), " is not a plain tensor of numbers"));
    }
  }
  ABSL_ASSIGN_OR_RETURN(const Bindings inputs, BindInputs(model, options, {}));
  ABSL_ASSIGN_OR_RETURN(const Graph graph, ImportWhole(model, inputs));
  ExecutableFile file = PortsOf(model, graph, inputs);
  ABSL_ASSIGN_OR_RETURN(const Peaks peaks, Calibrate(model, options));
  ABSL_ASSIGN_OR_RETURN(file.package, Compile({graph, false, peaks}, options));
  Profile profile = JoinProfiles({ProfileOf(file.package)});
  AddModelNotes(model, SamplesIn(model, inputs, &Binding::type), profile);
  profile.set_compile_seconds(absl::ToDoubleSeconds(absl::Now() - start));
  ABSL_RETURN_IF_ERROR(CheckPins(options.planning, profile));
  // An estimate also looks for remedies.
  if (!profile.fits())
    return DoesNotFit(Estimate(model, options).value_or(profile));
  ABSL_ASSIGN_OR_RETURN(const std::string bytes, file.Serialize());
  ABSL_RETURN_IF_ERROR(WriteFile(path, bytes));
  return profile;
}

bool IsExecutable(const std::filesystem::path& path) {
  std::error_code absent;
  // Reading a pipe would wait, and take bytes from it.
  if (!std::filesystem::is_regular_file(path, absent)) return false;
  std::string head(kExecutableFormat.magic.size(), '\0');
  std::ifstream(path, std::ios::binary).read(head.data(), std::ssize(head));
  return head == kExecutableFormat.magic;
}

}  // namespace tilewright
