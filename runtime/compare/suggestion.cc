#include "runtime/compare/suggestion.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "backend/host/evaluator.h"
#include "compiler/compiler.h"
#include "runtime/absent_weights.h"
#include "runtime/backend.h"
#include "runtime/calibration.h"
#include "runtime/compare/deviation.h"
#include "runtime/segment_walk.h"
#include "support/arithmetic.h"

namespace tilewright {
namespace {

using Wide = Comparison::Suggestion::Layer;
using Layers = std::vector<Wide>;

// With more layers than this, neighbours are ranked together.
constexpr int64_t kMaxTrials = 96;
// Up to so many chosen layers, each is also tried without.
constexpr size_t kMaxPruned = 12;

// The next precision up that every target with this one has.
Precision Wider(Precision precision) {
  return precision == Precision::kFp8 ? Precision::kFp16
         : PackingOf(precision)       ? Precision::kBf16
                                      : Precision::kFp32;
}

// Adds the nodes that multiply in low precision, or read packed weights.
void FindLayers(const Graph& graph, const Options& options, Layers& layers) {
  auto layer_of = [&](const std::string& node) -> Wide& {
    const auto known = std::ranges::find(layers, node, &Wide::name);
    if (known != layers.end()) return *known;
    layers.emplace_back().set_name(node);
    return layers.back();
  };
  const WeightPacking packing = WeightPackingOf(options);
  for (const Op& op : graph.ops()) {
    for (const GraphRef& body : BodiesOf(op.attrs))
      FindLayers(*body, options, layers);
    if (const Precision own = options.PrecisionOf(op.origin.node);
        IsProduct(op) && own != Precision::kFp32)
      layer_of(op.origin.node).set_precision(NameOf(Wider(own)));
    const Parameter* weight = NamedConstantOf(graph, op);
    if (weight == nullptr) continue;
    const std::string& name = weight->name();
    if (const std::optional<WeightUse> use =
            FindWeightUse(graph, op.results[0]);
        use && packing.format_of(name, use->reader->origin.node))
      layer_of(use->reader->origin.node).add_weights(name);
  }
}

struct Outcome {
  double error = 0;
  int64_t cycles = 0;
};

class Search {
 public:
  Search(const Model& model, const Options& options, Bindings feeds,
         Peaks peaks)
      : model_(model),
        options_(options),
        feeds_(std::move(feeds)),
        exact_(feeds_),
        peaks_(std::move(peaks)) {
    options_.dump_ir.clear();
    options_.cache.folder.clear();
  }

  // Runs the model in fp32, and gives its narrow layers.
  absl::StatusOr<Layers> Start() {
    Layers layers;
    auto run = [&](const Module& module, const std::vector<Tensor>& inputs)
        -> absl::StatusOr<std::vector<Tensor>> {
      if (!RunsOnChip(module.graph)) return Evaluate(module.graph, inputs);
      ABSL_ASSIGN_OR_RETURN(const Graph graph, OptimisedInFp32(module.graph));
      FindLayers(graph, options_, layers);
      return Evaluate(graph, inputs);
    };
    ABSL_RETURN_IF_ERROR(WalkSegments(model_, options_.seed, exact_, run));
    return layers;
  }

  absl::StatusOr<Outcome> Try(const Layers& wide) const {
    Backend backend(WithWideLayers(options_, wide));
    Outcome outcome;
    auto run = [&](Module module, const std::vector<Tensor>& inputs)
        -> absl::StatusOr<std::vector<Tensor>> {
      if (!RunsOnChip(module.graph)) return Evaluate(module.graph, inputs);
      module.peaks = peaks_;
      ABSL_ASSIGN_OR_RETURN(const auto device, backend.Compile(module));
      outcome.cycles += device->profile().cycles().total();
      return device->Run(inputs);
    };
    Bindings found = feeds_;
    ABSL_RETURN_IF_ERROR(WalkSegments(model_, options_.seed, found, run));
    for (const Declaration& output : model_.outputs()) {
      for (const std::string& name : PartNames(output.name, exact_)) {
        const std::optional<Tensor>& wanted = exact_.at(name).value;
        if (!wanted || !IsFloat(wanted->dtype())) continue;
        Comparison::Row row;
        MeasureDeviation(found[name].value.value_or(Tensor()), *wanted,
                         DType::kF32, row);
        outcome.error = std::max(
            {outcome.error, row.error(), row.overflows() > 0 ? 1.0 : 0.0});
      }
    }
    return outcome;
  }

  // Sorts the layers by the error that each gives when it alone is narrow.
  absl::StatusOr<Layers> Ranked(const Layers& layers) const {
    const int64_t count = std::ssize(layers);
    const int64_t step = CeilDiv(count, kMaxTrials);
    std::multimap<double, Wide, std::greater<>> by_error;
    for (int64_t first = 0; first < count; first += step) {
      const int64_t end = std::min(first + step, count);
      Layers others = layers;
      others.erase(others.begin() + first, others.begin() + end);
      ABSL_ASSIGN_OR_RETURN(const Outcome outcome, Try(others));
      for (int64_t i = first; i < end; ++i)
        by_error.emplace(outcome.error, layers[i]);
    }
    const auto ranked = std::views::values(by_error);
    return Layers(ranked.begin(), ranked.end());
  }

  // Takes layers out of `wide`, which is enough and gives `best`, while it
  // stays enough.
  absl::Status Shorten(double max_error, Layers& wide, Outcome& best) const {
    auto is_enough = [&](const Layers& fewer) -> absl::StatusOr<bool> {
      ABSL_ASSIGN_OR_RETURN(const Outcome outcome, Try(fewer));
      if (outcome.error > max_error) return false;
      wide = fewer;
      best = outcome;
      return true;
    };
    for (int64_t too_few = 0; too_few + 1 < std::ssize(wide);) {
      const int64_t count = (too_few + std::ssize(wide)) / 2;
      ABSL_ASSIGN_OR_RETURN(const bool holds,
                            is_enough({wide.begin(), wide.begin() + count}));
      if (!holds) too_few = count;
    }
    if (wide.size() > kMaxPruned) return absl::OkStatus();
    for (int64_t i = std::ssize(wide) - 2; i >= 0; --i) {
      Layers fewer = wide;
      fewer.erase(fewer.begin() + i);
      ABSL_RETURN_IF_ERROR(is_enough(fewer).status());
    }
    return absl::OkStatus();
  }

 private:
  const Model& model_;
  Options options_;
  const Bindings feeds_;
  Bindings exact_;
  const Peaks peaks_;
};

}  // namespace

Options WithWideLayers(Options options, absl::Span<const Wide> layers) {
  for (const Wide& layer : layers) {
    if (const std::optional<Precision> wide = ParsePrecision(layer.precision()))
      options.layer_precisions.emplace_back(layer.name(), *wide);
    for (const std::string& weight : layer.weights())
      options.weights.emplace_back(weight, std::nullopt);
  }
  return options;
}

absl::StatusOr<Comparison::Suggestion> SuggestWideLayers(const Model& model,
                                                         const Options& options,
                                                         const TensorMap& feeds,
                                                         double max_error) {
  if (max_error <= 0 || !std::isfinite(max_error))
    return Invalid("max_error is ", max_error,
                   ", but must be a finite number over 0");
  ABSL_RETURN_IF_ERROR(CheckCanRun(model, options));
  ABSL_ASSIGN_OR_RETURN(Bindings bindings, BindFeeds(model, feeds));
  ABSL_ASSIGN_OR_RETURN(Peaks peaks, Calibrate(model, options));
  Search search(model, options, std::move(bindings), std::move(peaks));
  ABSL_ASSIGN_OR_RETURN(Layers wide, search.Start());
  ABSL_ASSIGN_OR_RETURN(const Outcome before, search.Try({}));
  Outcome best = before;
  if (before.error <= max_error) {
    wide.clear();
  } else {
    ABSL_ASSIGN_OR_RETURN(best, search.Try(wide));
  }
  if (!wide.empty() && best.error <= max_error) {
    ABSL_ASSIGN_OR_RETURN(wide, search.Ranked(wide));
    ABSL_RETURN_IF_ERROR(search.Shorten(max_error, wide, best));
  }
  Comparison::Suggestion suggestion;
  suggestion.set_max_error(max_error);
  suggestion.set_reached(best.error <= max_error);
  suggestion.mutable_layers()->Assign(wide.begin(), wide.end());
  suggestion.set_error(best.error);
  suggestion.set_cycles(best.cycles);
  suggestion.set_error_before(before.error);
  suggestion.set_cycles_before(before.cycles);
  return suggestion;
}

}  // namespace tilewright
