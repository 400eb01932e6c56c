#include "transforms/language/roll_layers.h"

#include <algorithm>
#include <memory>
#include <vector>

#include "absl/hash/hash.h"
#include "ir/compose.h"
#include "support/interrupt.h"
#include "transforms/language/layer_merger.h"
#include "transforms/stages/parts_of_step.h"

namespace tilewright {
namespace {

// The most layers that one trip may run.
constexpr size_t kLongestPeriod = 8;

using Work = std::vector<const Op*>;

Work WorkOf(const Graph& graph) {
  const IdVector<OpId, StepPart> parts = PartsOfStep(graph);
  Work work;
  for (const Op& op : graph.ops()) {
    if (parts[op.id] != StepPart::kFloating) work.push_back(&op);
  }
  return work;
}

// Equal for the ops that may stand at one place in equal layers.
size_t SignatureOf(const Graph& graph, const Op& op) {
  std::vector<TensorType> types;
  for (const ValueId id : op.operands) types.push_back(graph.type(id));
  return !HasBodies(op) ? absl::HashOf(op.attrs, types)
                        : absl::HashOf(op.origin.role, types);
}

// A stretch of the work that repeats with some period.
struct Stretch {
  size_t first = 0;
  size_t end = 0;
  size_t period = 0;
  size_t saved() const { return ((end - first) / period - 1) * period; }
};

// Those that save most come first.
std::vector<Stretch> FindStretches(const Graph& graph, const Work& work) {
  std::vector<size_t> signatures;
  std::vector<size_t> layers;
  for (const Op* op : work) {
    if (op->Is<op::Loop>() && WalksCache(op->origin.role))
      layers.push_back(signatures.size());
    signatures.push_back(SignatureOf(graph, *op));
  }
  std::vector<Stretch> found;
  for (size_t apart = 1; apart <= kLongestPeriod; ++apart) {
    for (size_t i = 0, done = 0; i + apart < layers.size(); ++i) {
      if (layers[i] < done) continue;
      const size_t period = layers[i + apart] - layers[i];
      auto repeats = [&](size_t at) {
        return at + period < work.size() &&
               signatures[at] == signatures[at + period];
      };
      size_t first = layers[i];
      while (first > 0 && repeats(first - 1)) --first;
      for (done = layers[i]; repeats(done);) ++done;
      if (done - first >= period)
        found.push_back({first, done + period, period});
    }
  }
  std::ranges::stable_sort(found, std::greater(), &Stretch::saved);
  return found;
}

// Copies a graph, with a loop in place of the run.
class Roller {
 public:
  explicit Roller(const Graph& graph)
      : graph_(graph), values_(graph.value_count()) {}

  absl::StatusOr<Graph> Run(const Work& work, LayerRun run,
                            MergedLayers merged) && {
    // Messages from earlier stages keep their order.
    for (const Op& op : graph_.ops()) {
      if (op.Is<op::Input>() || op.Is<op::Get>()) Copy(op);
    }
    for (const Op* op : absl::MakeSpan(work).first(run.first)) Copy(*op);
    AddLoop(std::move(merged), static_cast<int64_t>(run.count));
    for (const Op* op : absl::MakeSpan(work).subspan(run.end())) Copy(*op);
    for (const auto& [name, value] : graph_.outputs())
      builder_.AddOutput(name, Of(value));
    return builder_.Finish();
  }

 private:
  Value Of(ValueId id) {
    if (values_[id] == Value()) Copy(graph_.producer(id));
    return values_[id];
  }

  void Copy(const Op& op) {
    Values operands;
    for (const ValueId id : op.operands) operands.push_back(Of(id));
    builder_.set_origin(op.origin);
    Values results = builder_.AddMulti(op.attrs, operands);
    results.resize(op.results.size(), {&builder_, ValueId()});
    for (size_t i = 0; i < results.size(); ++i)
      values_[op.results[i]] = results[i];
  }

  void AddLoop(MergedLayers merged, int64_t trips) {
    builder_.set_origin(merged.origin);
    Values operands = {Full(builder_, Scalar::FromInt(DType::kBool, 1))};
    for (const auto& [start, last] : merged.carried) {
      const auto& [dtype, shape] = graph_.type(last);
      operands.push_back(start.valid() ? Of(start)
                                       : Full(builder_, {dtype}, shape));
    }
    for (const ValueId id : merged.fixed) operands.push_back(Of(id));
    builder_.set_origin(merged.origin);
    const Values results = builder_.AddMulti(
        op::Loop{trips, std::make_shared<Graph>(std::move(merged.body))},
        operands);
    for (size_t i = 0; i < results.size(); ++i)
      values_[merged.carried[i].last] = results[i];
  }

  const Graph& graph_;
  Builder builder_;
  IdVector<ValueId, Value> values_;
};

// Gives nothing if no layers repeat. The first and the last may differ from the
// rest at their edges, so it tries later starts, and then one layer less.
std::optional<absl::StatusOr<Graph>> RollOnce(const Graph& graph) {
  const Work work = WorkOf(graph);
  for (const auto& [begin, end, period] : FindStretches(graph, work)) {
    for (size_t first = begin; first <= begin + period; ++first) {
      const LayerRun run{first, period, (end - first) / period};
      if (run.count < 2 || IsInterrupted()) break;
      if (std::optional<MergedLayers> merged = MergeLayers(graph, work, run))
        return Roller(graph).Run(work, run, *std::move(merged));
    }
  }
  return std::nullopt;
}

}  // namespace

absl::StatusOr<Graph> RollLayers(Graph graph) {
  while (std::optional<absl::StatusOr<Graph>> rolled = RollOnce(graph)) {
    ABSL_ASSIGN_OR_RETURN(graph, *std::move(rolled));
  }
  return graph;
}

}  // namespace tilewright
