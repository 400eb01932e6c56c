#include "lowering/layout/creators.h"

#include <algorithm>
#include <array>
#include <tuple>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "lowering/layout/propagation.h"

namespace tilewright {
namespace {

// Consumers further than this many views away don't count.
constexpr int kMaxViews = 16;

struct Candidate {
  Wish wish;
  int64_t covered;
  OpId consumer;
  size_t wisher;  // Its place among the search's Wishers.

  bool Beats(const Candidate& other) const {
    return std::tie(wish.priority, covered, other.consumer) >
           std::tie(other.wish.priority, other.covered, consumer);
  }
};

// The ops that had a wish, in any graph, and what they take the value as.
using Wishers = std::vector<std::pair<const Op*, Wish::Priority>>;

class Search {
 public:
  Search(WishFinder wish_of, Wishers& wishers)
      : wish_of_(wish_of), wishers_(wishers) {}

  std::optional<Candidate> Best(const Graph& graph, ValueId value, int views) {
    if (const auto known = best_.find({&graph, value}); known != best_.end())
      return known->second;
    std::optional<Candidate> best;
    auto offer = [&](std::optional<Candidate> candidate) {
      if (candidate && (!best || candidate->Beats(*best)))
        best = std::move(candidate);
    };
    for (const OpId user : graph.users(value)) {
      const Op& op = graph.op(user);
      for (int i = 0; i < std::ssize(op.operands); ++i) {
        if (op.operands[i] == value) Explore(graph, op, i, views, offer);
      }
    }
    return best_[{&graph, value}] = std::move(best);
  }

 private:
  void Explore(const Graph& graph, const Op& op, int operand, int views,
               absl::FunctionRef<void(std::optional<Candidate>)> offer) {
    const TensorType& type = graph.type(op.operands[operand]);
    auto through = [&](const View& view, ValueId result) {
      if (views < kMaxViews)
        offer(Unwound(Best(graph, result, views + 1), view, type));
    };
    if (const std::optional<View> view = AsView(op.attrs)) {
      through(*view, op.results[0]);
    } else if (IsMapOfOne(graph, op, op.operands[operand])) {
      through(op::Reshape{type.shape}, op.results[0]);
    } else if (const auto* split = op.As<op::Split>()) {
      for (size_t i = 0; i < op.results.size(); ++i) {
        through(SliceOf(split->tiling.windows()[i]), op.results[i]);
      }
    } else if (const auto* concat = op.As<op::Concat>()) {
      // Seen from one of its parts, a concat is padding.
      const Box& window = concat->tiling.windows()[operand];
      through(op::Pad{.low = window.origin, .interior = Dims(type.rank())},
              op.results[0]);
    } else if (std::optional<Wish> wish = wish_of_(graph, op, operand)) {
      wishers_.emplace_back(&op, wish->priority);
      offer(Candidate{*std::move(wish), type.elements(), op.id,
                      wishers_.size() - 1});
    } else if (operand > 0) {
      for (const GraphRef& body : BodiesOf(op.attrs)) {
        const ValueId input =
            body->inputs()[op.Is<op::If>() ? operand - 1 : operand];
        std::optional<Candidate> inner = Best(*body, input, views);
        if (inner) inner->consumer = op.id;
        offer(std::move(inner));
      }
    }
  }

  static std::optional<Candidate> Unwound(std::optional<Candidate> candidate,
                                          const View& view,
                                          const TensorType& type) {
    if (!candidate) return std::nullopt;
    Layout& wished = candidate->wish.layout;
    std::optional<Layout> layout = Unwind(wished, view, type.shape);
    if (!layout) return std::nullopt;
    wished = *std::move(layout);
    candidate->covered = std::min(candidate->covered, type.elements());
    return candidate;
  }

  WishFinder wish_of_;
  Wishers& wishers_;
  absl::flat_hash_map<std::pair<const Graph*, ValueId>,
                      std::optional<Candidate>>
      best_;
};

std::string Explain(const Wishers& wishers, size_t winner) {
  auto name = [&](size_t i) {
    constexpr auto kRoles = std::to_array({"input", "table", "weights"});
    return absl::StrCat("the ", kRoles[static_cast<size_t>(wishers[i].second)],
                        " of ", wishers[i].first->origin.ToString());
  };
  std::string line = "  laid out as " + name(winner);
  const char* joint = ", rather than ";
  for (size_t i = 0; i < wishers.size(); ++i) {
    if (i != winner)
      absl::StrAppend(&line, std::exchange(joint, " or "), name(i));
  }
  return line + "\n";
}

}  // namespace

std::optional<Layout> FindCreator(const Graph& graph, ValueId value,
                                  WishFinder wish_of, std::string* log) {
  Wishers wishers;
  std::optional<Candidate> best =
      Search(wish_of, wishers).Best(graph, value, 0);
  if (!best) return std::nullopt;
  if (log != nullptr) *log += Explain(wishers, best->wisher);
  return std::move(best->wish.layout);
}

bool IsRepeated(const Graph& graph, ValueId value) {
  const Op* op = &graph.producer(value);
  while (op->Is<op::Reshape>() || op->Is<op::Permute>())
    op = &graph.producer(op->operands[0]);
  return op->Is<op::Broadcast>();
}

bool IsMapOfOne(const Graph& graph, const Op& op, ValueId operand) {
  return op.Is<op::Map>() && !IsRepeated(graph, operand) &&
         std::ranges::all_of(op.operands, [&](ValueId other) {
           return other == operand || IsRepeated(graph, other);
         });
}

std::optional<View> AsView(const OpAttrs& attrs) {
  return std::visit(
      []<typename T>(const T& op) -> std::optional<View> {
        if constexpr (UnaryView<T>) return op;
        return std::nullopt;
      },
      attrs);
}

}  // namespace tilewright
