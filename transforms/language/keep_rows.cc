#include "transforms/language/keep_rows.h"

#include <map>

#include "ir/compose.h"
#include "ir/inline.h"
#include "transforms/remove_dead.h"

namespace tilewright {
namespace {

// How far the rows are traced back, before they are cut from the whole.
constexpr int kMaxDepth = 32;

// Takes rows of the values that have the output's shape, as early as it can.
class RowTaker {
 public:
  RowTaker(Builder& builder, int64_t rows, int64_t width, Value kept)
      : builder_(builder), rows_(rows), width_(width), kept_(kept) {}

  Value RowsOf(ValueId id, int depth) {
    if (const auto found = taken_.find(id); found != taken_.end())
      return found->second;
    const Value rows = Trace(id, depth);
    return taken_[id] = rows;
  }

 private:
  Value Trace(ValueId id, int depth) {
    const Op op = builder_.graph().producer(id);
    auto operand = [&](size_t i) { return Value(&builder_, op.operands[i]); };
    if (depth < kMaxDepth && op.Is<op::Reshape>())
      return RowsOf(op.operands[0], depth + 1);
    if (depth < kMaxDepth && op.Is<op::Map>()) {
      Values operands;
      for (const ValueId one : op.operands)
        operands.push_back(RowsOf(one, depth + 1));
      builder_.set_origin(op.origin);
      return builder_.Add(op.attrs, operands);
    }
    builder_.set_origin(op.origin);
    const Value whole(&builder_, id);
    if (op.Is<op::Matmul>() && op.operands.size() == 2 &&
        whole.shape() == Dims{1, rows_, width_})
      return Reshape(
          builder_.Add(op.attrs, {Take(operand(0), kept_, 1), operand(1)}),
          {kept_.elements(), width_});
    const Value matrix = Reshape(whole, {rows_, width_});
    const bool rows_are_equal = op.Is<op::Broadcast>() &&
                                operand(0).elements() == operand(0).dim(-1) &&
                                whole.dim(-1) == width_;
    return rows_are_equal
               ? BroadcastTo(Reshape(operand(0), {operand(0).elements()}),
                             {kept_.elements(), width_})
               : Take(matrix, kept_, 0);
  }

  Builder& builder_;
  const int64_t rows_;
  const int64_t width_;
  const Value kept_;
  std::map<ValueId, Value> taken_;
};

}  // namespace

absl::StatusOr<Graph> KeepRows(const Graph& graph, int64_t count) {
  Builder builder;
  Values inputs;
  for (const ValueId id : graph.inputs())
    inputs.push_back(builder.Add(graph.producer(id).attrs));
  const auto& [name, output] = graph.outputs()[0];
  const int64_t width = graph.type(output).shape.back();
  const int64_t rows = graph.type(output).elements() / width;
  const Value first =
      count < rows ? builder.Input("first_row", {DType::kI64, {}}) : Value();
  Value logits = Inline(builder, graph, inputs)[0];
  ABSL_RETURN_IF_ERROR(builder.status());
  if (count < rows)
    logits = RowTaker(builder, rows, width, first + Iota(builder, {count}, 0))
                 .RowsOf(logits.id(), 0);
  builder.AddOutput(name, Reshape(logits, {count, width}));
  ABSL_ASSIGN_OR_RETURN(const Graph kept, builder.Finish());
  return RemoveDead(kept);
}

}  // namespace tilewright
