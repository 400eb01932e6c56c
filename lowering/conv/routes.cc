#include "lowering/conv/routes.h"

#include <algorithm>
#include <optional>

#include "absl/algorithm/container.h"
#include "lowering/layout/creators.h"

namespace tilewright {
namespace {

// What lies further away than this many ops doesn't count.
constexpr int kMaxOps = 24;

bool OnlyReorders(const Op& op) {
  return op.Is<op::Reshape>() || op.Is<op::Permute>() || op.Is<op::Reverse>();
}

}  // namespace

Route RouteTo(const Graph& graph, ValueId value) {
  Route route{.root = value, .is_resident = true, .is_remote = true};
  for (int ops = 0; ops < kMaxOps; ++ops) {
    const Op& op = graph.producer(route.root);
    const Dims& shape = graph.type(route.root).shape;
    const auto full = absl::c_find_if_not(
        op.operands, [&](ValueId one) { return IsRepeated(graph, one); });
    if (full == op.operands.end() || op.Is<op::Broadcast>() ||
        (op.Is<op::Unpack>() && full != op.operands.begin()))
      break;
    if (const std::optional<View> view = AsView(op.attrs)) {
      route.views.push_back(*view);
    } else if (const auto* split = op.As<op::Split>()) {
      route.views.emplace_back(
          SliceOf(split->tiling.windows()[absl::c_find(op.results, route.root) -
                                          op.results.begin()]));
    } else if (op.Is<op::Window>()) {
      route.views.emplace_back(SliceOf(Box{Dims(shape.size()), shape}));
    } else if (op.Is<op::Concat>()) {
      const Dims none(shape.size());
      Dims rest = shape;
      for (size_t i = 0; i < rest.size(); ++i)
        rest[i] -= graph.type(*full).shape[i];
      route.views.emplace_back(op::Pad{none, rest, none});
    } else if (!op.Is<op::Map>() && !op.Is<op::Unpack>() &&
               !(op.Is<op::Pack>() && route.root == op.results[0])) {
      break;
    }
    route.is_exact = route.is_exact && !op.Is<op::Pad>() &&
                     !op.Is<op::Window>() && !op.Is<op::Concat>();
    route.is_resident =
        route.is_resident && (OnlyReorders(op) || IsMapOfOne(graph, op, *full));
    route.is_remote = route.is_remote && IsView(op.attrs);
    route.root = *full;
  }
  const Op& first = graph.producer(route.root);
  route.is_resident =
      route.is_resident && (first.Is<op::Input>() || first.Is<op::Constant>());
  route.is_remote = route.is_remote && first.Is<op::Remote>();
  std::ranges::reverse(route.views);
  return route;
}

std::vector<std::vector<View>> RoutesToReaders(const Graph& graph,
                                               ValueId value) {
  std::vector<std::vector<View>> routes;
  std::vector<std::pair<ValueId, std::vector<View>>> found = {{value, {}}};
  for (size_t i = 0; i < std::min<size_t>(found.size(), kMaxOps); ++i) {
    for (const OpId user : graph.users(found[i].first).subspan(0, kMaxOps)) {
      const Op& op = graph.op(user);
      std::vector<View> views = found[i].second;
      if (op.Is<op::Map>() || op.Is<op::Reduce>()) {
        routes.push_back(std::move(views));
      } else if (const auto view = AsView(op.attrs); view && OnlyReorders(op)) {
        views.push_back(*view);
        found.emplace_back(op.results[0], std::move(views));
      }
    }
  }
  return routes;
}

std::vector<Route> RoutesFromPeers(const Graph& graph, ValueId value) {
  std::vector<Route> routes;
  std::vector<View> back;
  for (int ops = 0; ops < kMaxOps; ++ops) {
    const auto users = graph.users(value);
    const auto* user = absl::c_find_if(users, [&](OpId id) {
      return graph.op(id).Is<op::Map>() || OnlyReorders(graph.op(id));
    });
    if (user == users.end()) break;
    const Op& op = graph.op(*user);
    if (const auto* permute = op.As<op::Permute>()) {
      back.insert(back.begin(), op::Permute{permute->from.Inverse()});
    } else if (const auto* reverse = op.As<op::Reverse>()) {
      back.insert(back.begin(), *reverse);
    } else if (op.Is<op::Reshape>()) {
      back.insert(back.begin(), op::Reshape{graph.type(value).shape});
    }
    for (const ValueId peer : op.operands) {
      if (peer == value || IsRepeated(graph, peer)) continue;
      Route& route = routes.emplace_back(RouteTo(graph, peer));
      route.views.insert(route.views.end(), back.begin(), back.end());
    }
    value = op.results[0];
  }
  return routes;
}

}  // namespace tilewright
