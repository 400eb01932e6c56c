#include "transforms/stages/balance.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "ir/footprint.h"
#include "transforms/stages/parts_of_step.h"

namespace tilewright {
namespace {

// The graph of one micro-batch.
const Graph& Innermost(const Graph& graph) {
  const auto loop = std::ranges::find_if(graph.ops(), SpansStages);
  return loop == graph.ops().end() ? graph
                                   : Innermost(*loop->As<op::Loop>()->body);
}

// The places to try cutting at, and the end. Of many, it keeps those that send
// least in each stretch.
std::vector<size_t> Candidates(absl::Span<const LayerLoad> layers,
                               size_t stages) {
  const size_t stretch =
      std::max<size_t>(1, layers.size() / std::max<size_t>(512, stages));
  std::vector<size_t> places = {0};
  for (size_t first = stretch; first < layers.size(); first += stretch) {
    places.push_back(std::ranges::min_element(layers.subspan(first, stretch),
                                              {}, &LayerLoad::crossing_bytes) -
                     layers.begin());
  }
  places.push_back(layers.size());
  return places;
}

// Whether a tensor holds feeds or results, and so stays on the host.
bool HoldsSlots(const Graph& graph, ValueId value) {
  return std::ranges::any_of(graph.users(value), [&](OpId id) {
    const Op& user = graph.op(id);
    return (user.Is<op::Receive>() || user.Is<op::Send>()) &&
           user.operands[0] == value;
  });
}

}  // namespace

std::vector<LayerLoad> LoadsOf(
    const Graph& outermost,
    absl::FunctionRef<double(const Graph&, const Op&)> cycles_of) {
  const Graph& graph = Innermost(outermost);
  const IdVector<OpId, StepPart> parts = PartsOfStep(graph);
  const Footprint footprint(graph, 0);
  std::vector<LayerLoad> layers;
  absl::flat_hash_map<std::string, size_t> positions;
  // For a forward result, the last layer that it has been counted up to.
  IdVector<ValueId, size_t> sent_to(graph.value_count());
  std::vector<int64_t> crossing(graph.ops().size() + 1);
  IdVector<ValueId, bool> is_counted(graph.value_count());
  IdVector<OpId, size_t> layer_of(graph.ops().size());
  size_t at = 0;

  for (const Op& op : graph.ops()) {
    if (parts[op.id] == StepPart::kFloating) continue;
    const bool is_forward = parts[op.id] == StepPart::kForward;
    if (is_forward &&
        positions.try_emplace(op.origin.node, layers.size()).second)
      layers.push_back({op.origin.node});
    if (layers.empty()) continue;
    if (const auto known = positions.find(op.origin.node);
        known != positions.end()) {
      at = known->second;
    } else {
      // Like an update, it runs where the largest of its operands was made.
      int64_t largest = 0;
      for (const ValueId root : footprint.ReadsOf(op)) {
        const OpId producer = graph.producer(root).id;
        if (parts[producer] == StepPart::kFloating ||
            graph.type(root).packed_bytes() <= largest)
          continue;
        largest = graph.type(root).packed_bytes();
        at = layer_of[producer];
      }
    }
    layer_of[op.id] = at;
    layers[at].cycles += cycles_of(graph, op);
    for (const ValueId result : op.results) sent_to[result] = at;
    for (ValueIds pending = footprint.ReadsOf(op); !pending.empty();) {
      const ValueId root = pending.back();
      pending.pop_back();
      const Op& producer = graph.producer(root);
      if (parts[producer.id] == StepPart::kFloating) {
        if (is_counted[root] || HoldsSlots(graph, root)) continue;
        is_counted[root] = true;
        for (const ValueId read : footprint.ReadsOf(producer))
          pending.push_back(read);
        if (Footprint::Works(producer)) {
          layers[at].cycles += cycles_of(graph, producer);
        } else if (producer.Is<op::Constant>() || &graph != &outermost ||
                   producer.As<op::Input>()->role == InputRole::kState) {
          layers[at].lasting_bytes += graph.type(root).packed_bytes();
        }
      } else if (is_forward && sent_to[root] < at) {
        crossing[std::exchange(sent_to[root], at) + 1] +=
            graph.type(root).packed_bytes();
        crossing[at + 1] -= graph.type(root).packed_bytes();
      }
    }
  }
  int64_t bytes = 0;
  for (size_t i = 0; i < layers.size(); ++i)
    layers[i].crossing_bytes = bytes += crossing[i];
  return layers;
}

int64_t MicroBatchesOf(const Graph& graph) {
  const auto loop = std::ranges::find_if(graph.ops(), SpansStages);
  if (loop == graph.ops().end()) return 1;
  const auto& [trips, body] = *loop->As<op::Loop>();
  return loop->origin.role == OpRole::kMicroBatchLoop ? trips.value_or(1)
                                                      : MicroBatchesOf(*body);
}

std::vector<size_t> Balance(absl::Span<const LayerLoad> layers,
                            absl::Span<const StageModel> stages) {
  std::vector<double> cycles = {0};
  std::vector<int64_t> bytes = {0};
  for (const LayerLoad& layer : layers) {
    cycles.push_back(cycles.back() + layer.cycles);
    bytes.push_back(bytes.back() + layer.lasting_bytes);
  }
  auto cost = [&](const StageModel& stage, size_t first, size_t end) {
    if (const auto known = stage.measured.find({first, end});
        known != stage.measured.end())
      return known->second;
    const int64_t excess = std::max<int64_t>(
        0, bytes[end] - bytes[first] +
               stage.stashed_inputs * layers[first].crossing_bytes -
               stage.room);
    return (cycles[end] - cycles[first]) * stage.slowdown +
           static_cast<double>(excess) * stage.cycles_per_excess_byte +
           static_cast<double>(layers[first].crossing_bytes) *
               stage.cycles_per_crossing_byte;
  };
  // A high power stands for the slowest stage, and also evens out the others.
  const double unit = std::max(1.0, cost(stages[0], 0, layers.size()) /
                                        static_cast<double>(stages.size()));
  auto weight = [&](const StageModel& stage, size_t first, size_t end) {
    double power = cost(stage, first, end) / unit;
    for (int i = 0; i < 3; ++i) power *= power;
    return power;
  };
  const std::vector<size_t> places = Candidates(layers, stages.size());
  constexpr double kNone = std::numeric_limits<double>::infinity();
  std::vector<double> best(places.size(), kNone);
  best[0] = 0;
  std::vector<std::vector<size_t>> starts(stages.size(),
                                          std::vector<size_t>(places.size()));
  for (size_t stage = 0; stage < stages.size(); ++stage) {
    std::vector<size_t>& start = starts[stage];
    for (size_t end = places.size(); end-- > 0;) {
      best[end] = kNone;
      for (size_t first = 0; first < end; ++first) {
        const double total =
            best[first] + weight(stages[stage], places[first], places[end]);
        if (total < best[end])
          std::tie(best[end], start[end]) = std::pair(total, first);
      }
    }
  }
  std::vector<size_t> firsts(stages.size());
  size_t place = places.size() - 1;
  for (size_t stage = stages.size(); stage-- > 0;)
    firsts[stage] = places[place = starts[stage][place]];
  return firsts;
}

}  // namespace tilewright
