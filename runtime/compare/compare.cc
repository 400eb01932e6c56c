#include "runtime/compare/compare.h"

#include <algorithm>
#include <cmath>
#include <string>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "backend/host/evaluator.h"
#include "backend/timing/joint_profile.h"
#include "compiler/compiler.h"
#include "compiler/passes.h"
#include "runtime/absent_weights.h"
#include "runtime/compare/deviation.h"
#include "runtime/compare/probes.h"
#include "simulator/system/pipeline.h"
#include "support/text.h"

namespace tilewright {
namespace {

using Tensors = std::vector<Tensor>;

// The two runs, which go through the model's segments side by side.
class Comparer {
 public:
  Comparer(const Options& options, DType narrow, const Bindings& feeds)
      : options_(options),
        narrow_(narrow),
        compiler_(options),
        exact_(feeds),
        rounded_(feeds) {}

  absl::StatusOr<Comparison> Run(Model model) {
    for (int i = 0; i < model.segment_count();) {
      for (Bindings* bindings : {&exact_, &rounded_})
        BindRandomKey(options_.seed, 0, i, *bindings);
      has_parts_ = model.segment_count() > 1;
      ABSL_ASSIGN_OR_RETURN(const ImportedSegment segment,
                            model.Import(i, exact_));
      if (segment.cut_before) {
        model = model.Cut(i, *segment.cut_before);
      } else {
        ABSL_RETURN_IF_ERROR(RunSegment(segment.graph));
        ++i;
      }
    }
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
  absl::Status RunSegment(const Graph& graph) {
    Tensors exact;
    Tensors rounded;
    for (const ValueId input : graph.inputs()) {
      const std::string& name = graph.input_name(input);
      exact.push_back(exact_.at(name).value.value());
      rounded.push_back(rounded_.at(name).value.value());
      if (rounded.back().type() == exact.back().type()) continue;
      rounded.back() = exact.back();
      comparison_.add_warnings(
          absl::StrCat("the precision changes the shape of ", Quoted(name),
                       ", so later layers get its fp32 values"));
    }
    if (absl::c_all_of(graph.ops(),
                       [](const Op& op) { return CanLower(op).ok(); })) {
      ABSL_RETURN_IF_ERROR(RunProbed(graph, exact, rounded));
    } else {
      ABSL_ASSIGN_OR_RETURN(exact, Evaluate(graph, exact));
      ABSL_ASSIGN_OR_RETURN(rounded, Evaluate(graph, rounded));
    }
    for (size_t i = 0; i < graph.outputs().size(); ++i) {
      exact_[graph.outputs()[i].name] = {exact[i].type(), exact[i]};
      rounded_[graph.outputs()[i].name] = {rounded[i].type(), rounded[i]};
    }
    return absl::OkStatus();
  }

  // Replaces each run's inputs with its outputs, and adds the layers' rows.
  absl::Status RunProbed(const Graph& graph, Tensors& exact, Tensors& rounded) {
    const std::vector<Pass> all = PassesFor(graph, options_);
    const absl::Span<const Pass> passes = all;
    const size_t fusion =
        std::ranges::find(all, "fuse_elementwise", &Pass::name) - all.begin();
    ABSL_ASSIGN_OR_RETURN(const Graph unfused,
                          RunPasses(graph, passes.first(fusion)));
    ABSL_ASSIGN_OR_RETURN(Graph fused,
                          RunPasses(unfused, passes.subspan(fusion, 1)));
    const ProbedGraph probed = AddProbes(unfused, std::move(fused));
    ABSL_ASSIGN_OR_RETURN(
        rounded, RunOnChip(probed.graph, passes.subspan(fusion + 1), rounded));
    ABSL_ASSIGN_OR_RETURN(exact, Evaluate(probed.graph, exact));
    size_t output = graph.outputs().size();
    for (const auto& [origin, absorbed] : probed.layers) {
      Comparison::Row& row = *comparison_.add_layers();
      row.set_name(origin.node);
      row.set_op(origin.op_type);
      row.mutable_fused()->Assign(absorbed.begin(), absorbed.end());
      MeasureDeviation(rounded[output], exact[output], narrow_, row);
      ++output;
    }
    return absl::OkStatus();
  }

  absl::StatusOr<Tensors> RunOnChip(const Graph& graph,
                                    absl::Span<const Pass> passes,
                                    const Tensors& inputs) {
    ABSL_ASSIGN_OR_RETURN(Package compiled,
                          compiler_.Finish({graph, has_parts_}, passes));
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
  if (!options.precision) return Invalid("a comparison needs a precision");
  const Precision precision = *options.precision;
  if (options.backend != BackendKind::kSimulator)
    return Invalid("a comparison runs on the simulator, not the host backend");
  if (tolerance < 0 || !std::isfinite(tolerance))
    return Invalid("the tolerance is ", tolerance,
                   ", but must be a finite number from 0 up");
  ABSL_RETURN_IF_ERROR(CheckCanRun(model, options));
  ABSL_ASSIGN_OR_RETURN(const Bindings bindings, BindFeeds(model, feeds));
  ABSL_ASSIGN_OR_RETURN(
      Comparison comparison,
      Comparer(options, ActivationType(precision), bindings).Run(model));
  comparison.set_target(options.target.name());
  comparison.set_precision(NameOf(precision));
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
