#include "transforms/remove_dead.h"

#include <algorithm>
#include <map>
#include <vector>

#include "ir/builder.h"
#include "ir/inline.h"
#include "transforms/bodies.h"

namespace tilewright {
namespace {

// The values of a graph, and of the bodies in it, that something needs. Each
// value is visited once, however often a loop feeds its results back.
class Liveness {
 public:
  explicit Liveness(const Graph& graph)
      : graph_(&graph), live_(graph.value_count()) {}

  // Gives the positions of the inputs that were not needed until now.
  std::vector<int64_t> NeedOutput(int64_t position) {
    std::vector<int64_t> inputs;
    std::vector<ValueId> work = {graph_->outputs()[position].value};
    while (!work.empty()) {
      const ValueId id = work.back();
      work.pop_back();
      if (live_[id]) continue;
      live_[id] = true;
      const Op& op = graph_->producer(id);
      if (op.Is<op::Input>()) {
        inputs.push_back(std::ranges::lower_bound(graph_->inputs(), id) -
                         graph_->inputs().begin());
      } else if (HasBodies(op)) {
        NeedResult(op, id.index() - op.results.front().index(), work);
      } else {
        work.insert(work.end(), op.operands.begin(), op.operands.end());
      }
    }
    return inputs;
  }

  // Copies what is needed, and gives the outputs.
  Values Copy(Builder& builder, const Values& args) const {
    return Inline(builder, *graph_, args, [&](const Op& op, const Values& in) {
      std::vector<bool> kept;
      for (const ValueId id : op.results) kept.push_back(live_[id]);
      if (std::ranges::none_of(kept, std::identity())) return Values();
      if (!HasBodies(op)) return builder.AddMulti(op.attrs, in);
      const Nested& nested = nested_.at(op.id);
      Values operands = in;
      for (size_t i = 1; i < operands.size(); ++i) {
        if (!nested.operands[i]) operands[i] = Value();
      }
      return AddTrimmed(
          builder, op, operands, kept,
          [&](Builder& inner, int which, const Graph&, const Values& inputs) {
            return nested.bodies[which].Copy(inner, inputs);
          });
    });
  }

 private:
  struct Nested {
    std::vector<Liveness> bodies;
    std::vector<bool> operands;  // Whether the op needs each.
  };

  void NeedResult(const Op& op, int result, std::vector<ValueId>& work) {
    Nested& nested = nested_[op.id];
    if (nested.bodies.empty()) {
      for (const GraphRef& body : BodiesOf(op.attrs)) {
        nested.bodies.emplace_back(*body);
      }
      nested.operands.resize(op.operands.size());
    }
    auto need_operand = [&](int64_t i) {
      nested.operands[i] = true;
      work.push_back(op.operands[i]);
      if (i > 0 && i <= CarriedCount(op)) work.push_back(op.results[i - 1]);
    };
    auto need_output = [&](int64_t output) {
      for (Liveness& body : nested.bodies) {
        for (const int64_t input : body.NeedOutput(output)) {
          need_operand(input + FirstInputOperand(op));
        }
      }
    };
    need_operand(0);
    need_output(result + FirstResultOutput(op));
    if (op.Is<op::Loop>()) {
      need_output(0);
      need_operand(result + 1);  // It is the result of no trips.
    }
  }

  const Graph* graph_;
  IdVector<ValueId, bool> live_;
  std::map<OpId, Nested> nested_;
};

}  // namespace

absl::StatusOr<Graph> RemoveDead(const Graph& graph) {
  Liveness liveness(graph);
  for (int64_t i = 0; i < std::ssize(graph.outputs()); ++i) {
    liveness.NeedOutput(i);
  }
  Builder builder;
  Values inputs;
  for (const ValueId id : graph.inputs()) {
    builder.set_origin(graph.producer(id).origin);
    inputs.push_back(builder.Add(graph.producer(id).attrs));
  }
  const Values outputs = liveness.Copy(builder, inputs);
  for (size_t i = 0; i < outputs.size(); ++i) {
    builder.AddOutput(graph.outputs()[i].name, outputs[i]);
  }
  return builder.Finish();
}

absl::StatusOr<Graph> RewriteAndRemoveDead(const Graph& graph,
                                           Rewriter::Rule rule) {
  ABSL_ASSIGN_OR_RETURN(const Graph rewritten, Rewriter::Run(graph, rule));
  return RemoveDead(rewritten);
}

}  // namespace tilewright
