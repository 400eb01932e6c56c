#include "transforms/language/find_attention.h"

#include <optional>

#include "support/status.h"
#include "support/text.h"

namespace tilewright {
namespace {

class Finder {
 public:
  Finder(const Graph& graph, const std::set<ValueId>& pasts)
      : graph_(graph), unused_(pasts), marks_(graph.value_count()) {
    for (const ValueId past : pasts) marks_[past].rows = {.past = past};
  }

  absl::StatusOr<std::vector<FoundAttention>> Run() && {
    for (const Op& op : graph_.ops()) {
      if (op.operands.empty()) continue;
      const Mark mark = op.Is<op::Matmul>() ? AfterMatmul(op) : AfterOther(op);
      for (const ValueId result : op.results) marks_[result] = mark;
    }
    if (!unused_.empty()) {
      return Unsupported("the input ",
                         Quoted(graph_.input_name(*unused_.begin())),
                         " isn't joined with new tokens and attended to, as "
                         "past keys and values are");
    }
    std::erase_if(
        found_, [](const FoundAttention& one) { return !one.result.valid(); });
    return std::move(found_);
  }

 private:
  // What a value is made from.
  struct Mark {
    FoundAttention::Rows rows;
    std::optional<size_t> scores;  // An index of `found_`.
  };

  Mark AfterMatmul(const Op& op) {
    const FoundAttention::Rows& rows = marks_[op.operands[1]].rows;
    if (!rows.fresh.valid()) return {};
    const std::optional<size_t> scores = marks_[op.operands[0]].scores;
    if (!scores) {
      found_.push_back(
          {.keys = rows, .queries = op.operands[0], .products = op.results[0]});
      return {.scores = found_.size() - 1};
    }
    if (FoundAttention& one = found_[*scores]; one.scores.valid()) {
      one.values = rows;
      one.result = op.results[0];
      unused_.erase(one.keys.past);
      unused_.erase(one.values.past);
    }
    return {};
  }

  Mark AfterOther(const Op& op) {
    Mark mark;
    for (const ValueId id : op.operands) {
      if (marks_[id].rows.past.valid()) mark.rows = marks_[id].rows;
      if (marks_[id].scores) mark.scores = marks_[id].scores;
    }
    if (mark.scores) {
      // A softmax starts by finding its greatest score.
      ValueId& scores = found_[*mark.scores].scores;
      if (op.Is<op::Reduce>() && !scores.valid()) scores = op.operands[0];
      return {.scores = mark.scores};
    }
    const bool joins = op.Is<op::Scatter>() ||
                       (op.Is<op::Concat>() && op.operands.size() == 2);
    if (joins && !mark.rows.fresh.valid() &&
        marks_[op.operands[0]].rows.past.valid()) {
      mark.rows.fresh = op.operands.back();
      mark.rows.is_by_token = op.Is<op::Scatter>();
    }
    return mark;
  }

  const Graph& graph_;
  std::set<ValueId> unused_;
  IdVector<ValueId, Mark> marks_;
  std::vector<FoundAttention> found_;
};

}  // namespace

absl::StatusOr<std::vector<FoundAttention>> FindAttention(
    const Graph& graph, const std::set<ValueId>& pasts) {
  return Finder(graph, pasts).Run();
}

}  // namespace tilewright
