#include "runtime/compare/compare.h"

#include <algorithm>
#include <cmath>
#include <string>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/strings/str_join.h"
#include "backend/host/evaluator.h"
#include "backend/timing/joint_profile.h"
#include "compiler/compiler.h"
#include "compiler/passes.h"
#include "runtime/absent_weights.h"
#include "runtime/calibration.h"
#include "runtime/compare/deviation.h"
#include "runtime/compare/probes.h"
#include "runtime/segment_walk.h"
#include "simulator/system/pipeline.h"
#include "support/text.h"

namespace tilewright {
namespace {

using Tensors = std::vector<Tensor>;

// Block floats reach the host unpacked.
void NameFormat(const Op& maker, Comparison::Row& row) {
  const auto* unpack = maker.As<op::Unpack>();
  if (unpack == nullptr) return;
  if (const std::optional<Packing> format = unpack->how.block_format())
    row.set_type(NameOf(*format));
}

// Each name once, as in "fp8, fp16".
std::string Listed(const std::vector<std::string_view>& names) {
  std::vector<std::string_view> distinct;
  for (const std::string_view name : names) {
    if (!absl::c_linear_search(distinct, name)) distinct.push_back(name);
  }
  return absl::StrJoin(distinct, ", ");
}

void Describe(const Options& options, Comparison& comparison) {
  comparison.set_target(options.target.name());
  std::vector<std::string_view> names = {
      NameOf(options.precision.value_or(Precision::kFp32))};
  for (const auto& [glob, precision] : options.layer_precisions)
    names.push_back(NameOf(precision));
  comparison.set_precision(Listed(names));
  names.clear();
  for (const auto& [glob, format] : options.weights) {
    if (format) names.push_back(NameOf(*format));
  }
  comparison.set_weights(Listed(names));
}

// The two runs, which go through the model's segments side by side.
class Comparer {
 public:
  Comparer(const Options& options, Peaks peaks, const Bindings& feeds)
      : options_(options),
        narrow_(ActivationType(options.precision.value_or(Precision::kFp32))),
        peaks_(std::move(peaks)),
        compiler_(options),
        exact_(feeds),
        rounded_(feeds) {}

  absl::StatusOr<Comparison> Run(const Model& model) {
    ABSL_RETURN_IF_ERROR(
        WalkSegments(model, options_.seed, exact_,
                     [&](const Module& module, Tensors inputs) {
                       return RunSegment(module, std::move(inputs));
                     }));
    const Profile profile = JoinProfiles(profiles_);
    ABSL_RETURN_IF_ERROR(CheckPins(options_.planning, profile));
    ABSL_RETURN_IF_ERROR(CheckCuts(options_, profile));
    for (const Declaration& output : model.outputs()) {
      for (const std::string& name : PartNames(output.name, exact_)) {
        if (name == SequenceMark(output.name) ||
            name == NothingMark(output.name))
          continue;
        Comparison::Row& row = *comparison_.add_outputs();
        row.set_name(name);
        row.set_op("Output");
        MeasureDeviation(rounded_.at(name).value.value(),
                         exact_.at(name).value.value(), narrow_, row);
      }
    }
    return std::move(comparison_);
  }

 private:
  absl::StatusOr<Tensors> RunSegment(const Module& module, Tensors exact) {
    const Graph& graph = module.graph;
    has_parts_ = module.is_segment;
    Tensors rounded;
    for (const ValueId input : graph.inputs()) {
      const std::string& name = graph.input_name(input);
      const Tensor& twin = exact[rounded.size()];
      // Only the random key is not among them.
      const auto own = rounded_.find(name);
      rounded.push_back(own != rounded_.end() ? own->second.value.value()
                                              : twin);
      if (rounded.back().type() == twin.type()) continue;
      rounded.back() = twin;
      comparison_.add_warnings(
          absl::StrCat("the precision changes the shape of ", Quoted(name),
                       ", so later layers get its fp32 values"));
    }
    if (RunsOnChip(graph)) {
      ABSL_RETURN_IF_ERROR(RunProbed(graph, exact, rounded));
    } else {
      ABSL_ASSIGN_OR_RETURN(exact, Evaluate(graph, exact));
      ABSL_ASSIGN_OR_RETURN(rounded, Evaluate(graph, rounded));
    }
    for (size_t i = 0; i < graph.outputs().size(); ++i)
      rounded_[graph.outputs()[i].name] = {rounded[i].type(), rounded[i]};
    return exact;
  }

  // Replaces each run's inputs with its outputs, and adds the layers' rows.
  absl::Status RunProbed(const Graph& graph, Tensors& exact, Tensors& rounded) {
    const std::vector<Pass> all = PassesFor(graph, options_, peaks_);
    const absl::Span<const Pass> passes = all;
    const size_t fusion =
        std::ranges::find(all, "fuse_elementwise", &Pass::name) - all.begin();
    ABSL_ASSIGN_OR_RETURN(const Graph unfused,
                          RunPasses(graph, passes.first(fusion)));
    ABSL_ASSIGN_OR_RETURN(Graph fused,
                          RunPasses(unfused, passes.subspan(fusion, 1)));
    const ProbedGraph probed = AddProbes(unfused, std::move(fused));
    ABSL_ASSIGN_OR_RETURN(
        const Graph typed,
        RunPasses(probed.graph, passes.subspan(fusion + 1), options_.dump_ir));
    ABSL_ASSIGN_OR_RETURN(rounded, RunOnChip(typed, rounded));
    ABSL_ASSIGN_OR_RETURN(exact, Evaluate(probed.graph, exact));
    size_t output = graph.outputs().size();
    for (const auto& [origin, absorbed] : probed.layers) {
      Comparison::Row& row = *comparison_.add_layers();
      row.set_name(origin.node);
      row.set_op(origin.op_type);
      row.mutable_fused()->Assign(absorbed.begin(), absorbed.end());
      MeasureDeviation(rounded[output], exact[output], narrow_, row);
      NameFormat(typed.producer(typed.outputs()[output++].value), row);
    }
    return absl::OkStatus();
  }

  absl::StatusOr<Tensors> RunOnChip(const Graph& graph, const Tensors& inputs) {
    ABSL_ASSIGN_OR_RETURN(Package compiled,
                          compiler_.Finish({graph, has_parts_}, {}));
    for (const PipelineStage& stage : compiled.stages) {
      for (const std::string& warning : stage.chip->warnings) {
        if (!absl::c_linear_search(comparison_.warnings(), warning))
          comparison_.add_warnings(warning);
      }
    }
    const std::unique_ptr<Device> device =
        Simulate(std::move(compiled), compiler_.pool(), options_.checked);
    profiles_.push_back(device->profile());
    return device->Run(inputs);
  }

  const Options& options_;
  const DType narrow_;
  const Peaks peaks_;
  Compiler compiler_;
  bool has_parts_ = false;
  std::vector<Profile> profiles_;
  Bindings exact_;
  Bindings rounded_;
  Comparison comparison_;
};

}  // namespace

absl::StatusOr<Comparison> Compare(const Model& model, const Options& options,
                                   const TensorMap& feeds, double tolerance) {
  if (!options.precision && options.weights.empty())
    return Invalid("a comparison needs a precision, or a format for weights");
  if (options.backend != BackendKind::kSimulator)
    return Invalid("a comparison runs on the simulator, not the host backend");
  if (tolerance < 0 || !std::isfinite(tolerance))
    return Invalid("the tolerance is ", tolerance,
                   ", but must be a finite number from 0 up");
  ABSL_RETURN_IF_ERROR(CheckCanRun(model, options));
  ABSL_ASSIGN_OR_RETURN(const Bindings bindings, BindFeeds(model, feeds));
  ABSL_ASSIGN_OR_RETURN(Peaks peaks, Calibrate(model, options));
  ABSL_ASSIGN_OR_RETURN(
      Comparison comparison,
      Comparer(options, std::move(peaks), bindings).Run(model));
  Describe(options, comparison);
  comparison.set_tolerance(tolerance);
  const auto wrong =
      absl::c_find_if(comparison.layers(), [&](const Comparison::Row& row) {
        return row.overflows() > 0 || row.error() > tolerance;
      });
  if (wrong != comparison.layers().end())
    comparison.set_first_wrong_layer(wrong->name());
  return comparison;
}

}  // namespace tilewright
