#include "importer/segments.h"

#include <algorithm>
#include <map>
#include <set>
#include <string>
#include <utility>

#include "importer/node.h"

namespace tilewright::importer {
namespace {

using NameSet = std::set<std::string>;

// What a tensor's value depends on.
enum class Source : uint8_t { kNothing, kShapes, kData };

struct Arrival {
  Source source = Source::kNothing;
  int round = 0;  // The most cuts on any path to the tensor.
};

// Segments run in the order of these keys: in each round the plain nodes, then
// each cut, by its position.
using Key = std::pair<int, int>;
constexpr int kPlain = -1;

// Constants have no key: each segment makes those that it needs.
std::vector<std::optional<Key>> KeysOf(const SourceGraph& graph,
                                       std::optional<int> cut_before) {
  std::map<std::string, Arrival> arrivals;
  for (const std::string& name : graph.inputs) arrivals[name] = {Source::kData};
  std::vector<std::optional<Key>> keys;
  for (const SourceNode& node : graph.nodes) {
    Arrival arrival;
    for (const std::string& name : node.Reads()) {
      arrival.source = std::max(arrival.source, arrivals[name].source);
      arrival.round = std::max(arrival.round, arrivals[name].round);
    }
    if (node.op->kind == OpKind::kReadsOnlyShapes) {
      arrival.source = std::min(arrival.source, Source::kShapes);
    }
    // Random numbers are drawn once, and differ from run to run.
    if (node.Draws()) arrival.source = Source::kData;
    if (std::ssize(keys) == cut_before) ++arrival.round;
    std::optional<Key> key;
    if (node.op->kind == OpKind::kSizeDependsOnData &&
        arrival.source == Source::kData) {
      key = {arrival.round++, static_cast<int>(keys.size())};
    } else if (arrival.source != Source::kNothing) {
      key = {arrival.round, kPlain};
    }
    keys.push_back(key);
    for (const std::string& name : node.outputs) arrivals[name] = arrival;
  }
  return keys;
}

// The segment that makes `outputs` from the nodes of `key` and from constants.
SourceGraph Extract(const SourceGraph& graph,
                    const std::vector<std::optional<Key>>& keys, Key key,
                    const Names& outputs) {
  SourceGraph segment{.outputs = outputs};
  NameSet needed(outputs.begin(), outputs.end());
  for (size_t i = keys.size(); i-- > 0;) {
    if (keys[i].value_or(key) != key) continue;
    const SourceNode& node = graph.nodes[i];
    size_t wanted = 0;
    for (const std::string& name : node.outputs) wanted += needed.erase(name);
    if (wanted == 0) continue;
    for (const std::string& name : node.Reads()) needed.insert(name);
    segment.nodes.push_back(node);
    segment.nodes.back().is_segment = keys[i] && key.second != kPlain;
  }
  std::ranges::reverse(segment.nodes);
  for (const std::string& name : needed) {
    if (const auto at = graph.initializers.find(name);
        at != graph.initializers.end()) {
      segment.initializers.insert(*at);
    }
  }
  // The model's inputs come first, in the model's order.
  for (const std::string& name : graph.inputs) {
    if (needed.erase(name) > 0) segment.inputs.push_back(name);
  }
  for (const std::string& name : needed) {
    if (!segment.initializers.contains(name)) segment.inputs.push_back(name);
  }
  return segment;
}

}  // namespace

SourceGraph WithoutUnused(const SourceGraph& graph) {
  return Extract(graph, std::vector<std::optional<Key>>(graph.nodes.size()),
                 {0, kPlain}, graph.outputs);
}

std::vector<SourceGraph> CutIntoSegments(const SourceGraph& graph,
                                         std::optional<int> cut_before) {
  const std::vector<std::optional<Key>> keys = KeysOf(graph, cut_before);
  std::map<std::string, Key> makers;
  for (size_t i = 0; i < keys.size(); ++i) {
    for (const std::string& name : graph.nodes[i].outputs) {
      if (const std::optional<Key>& key = keys[i]) makers[name] = *key;
    }
  }
  // What is asked of each segment. Later ones add to it, so they go first.
  std::map<Key, Names> requests;
  NameSet requested;
  auto request = [&](const std::string& name) {
    if (!requested.insert(name).second) return;
    requests[makers.contains(name) ? makers[name] : Key{0, kPlain}].push_back(
        name);
  };
  for (const std::string& name : graph.outputs) request(name);
  std::vector<SourceGraph> segments;
  while (!requests.empty()) {
    const auto last = requests.extract(std::prev(requests.end()));
    segments.push_back(Extract(graph, keys, last.key(), last.mapped()));
    for (const std::string& name : segments.back().inputs) {
      if (makers.contains(name)) request(name);
    }
  }
  std::ranges::reverse(segments);
  if (segments.empty()) segments.emplace_back();
  return segments;
}

}  // namespace tilewright::importer
