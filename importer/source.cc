#include "importer/source.h"

#include <algorithm>
#include <set>
#include <string_view>
#include <utility>

#include "support/text.h"

namespace tilewright::importer {
namespace {

using Edges = std::vector<std::vector<int>>;

// A node on the search's path, and how many of its sources have been seen.
struct Visit {
  int node = 0;
  size_t seen = 0;
};

absl::Status CycleError(const SourceGraph& graph,
                        const std::vector<Visit>& path, int closing) {
  Names names;
  for (auto at = std::ranges::find(path, closing, &Visit::node);
       at != path.end(); ++at) {
    names.push_back(graph.nodes[at->node].origin.node);
  }
  return Invalid("the graph has a cycle, in which each of these nodes needs ",
                 "the next: ", QuotedList(names));
}

// Depth first from each node in turn, so that a sorted graph keeps its order.
absl::StatusOr<std::vector<int>> Order(const SourceGraph& graph,
                                       const Edges& sources) {
  enum class State : uint8_t { kNew, kOnPath, kPlaced };
  std::vector<State> states(sources.size(), State::kNew);
  std::vector<int> order;
  std::vector<Visit> path;
  for (int root = 0; root < std::ssize(sources); ++root) {
    if (states[root] == State::kNew) path.push_back({root});
    while (!path.empty()) {
      Visit& visit = path.back();
      states[visit.node] = State::kOnPath;
      if (visit.seen == sources[visit.node].size()) {
        states[visit.node] = State::kPlaced;
        order.push_back(visit.node);
        path.pop_back();
        continue;
      }
      const int source = sources[visit.node][visit.seen++];
      if (states[source] == State::kOnPath) {
        return CycleError(graph, path, source);
      }
      if (states[source] == State::kNew) path.push_back({source});
    }
  }
  return order;
}

}  // namespace

Names SourceNode::Reads() const {
  Names names = inputs;
  std::erase(names, "");
  names.insert(names.end(), captures.begin(), captures.end());
  return names;
}

std::vector<const SourceGraph*> SourceNode::Subgraphs() const {
  std::vector<const SourceGraph*> graphs;
  for (const auto& [name, value] : attributes) {
    if (const auto* graph =
            std::get_if<std::shared_ptr<const SourceGraph>>(&value)) {
      graphs.push_back(graph->get());
    }
  }
  return graphs;
}

absl::Status SortNodes(SourceGraph& graph) {
  constexpr int kGiven = -1;
  std::map<std::string, int> producers;
  for (const std::string& name : graph.inputs) {
    if (!producers.emplace(name, kGiven).second) {
      return Invalid("two inputs are named ", Quoted(name));
    }
  }
  for (const auto& [name, tensor] : graph.initializers) {
    producers.emplace(name, kGiven);
  }
  for (int i = 0; i < std::ssize(graph.nodes); ++i) {
    for (const std::string& name : graph.nodes[i].outputs) {
      if (!name.empty() && !producers.emplace(name, i).second) {
        return Invalid(graph.nodes[i].origin.ToString(), ": its output ",
                       Quoted(name), " is already defined");
      }
    }
  }

  std::set<std::string> captures;
  Edges sources(graph.nodes.size());
  for (size_t i = 0; i < sources.size(); ++i) {
    for (const std::string& name : graph.nodes[i].Reads()) {
      const auto producer = producers.find(name);
      if (producer == producers.end()) {
        captures.insert(name);
      } else if (producer->second != kGiven) {
        sources[i].push_back(producer->second);
      }
    }
  }
  for (const std::string& name : graph.outputs) {
    if (!producers.contains(name)) captures.insert(name);
  }
  graph.captures.assign(captures.begin(), captures.end());

  ABSL_ASSIGN_OR_RETURN(const std::vector<int> order, Order(graph, sources));
  std::vector<SourceNode> sorted;
  sorted.reserve(order.size());
  for (const int i : order) sorted.push_back(std::move(graph.nodes[i]));
  graph.nodes = std::move(sorted);
  return absl::OkStatus();
}

}  // namespace tilewright::importer
