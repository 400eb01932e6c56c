#include "transforms/remove_empty.h"

#include <algorithm>
#include <optional>
#include <vector>

#include "ir/compose.h"
#include "ir/inline.h"
#include "transforms/bodies.h"
#include "transforms/remove_dead.h"

namespace tilewright {
namespace {

bool IsEmpty(Value x) { return x.elements() == 0; }

Tiling WithoutEmptyWindows(const Tiling& tiling) {
  std::vector<Box> windows = tiling.windows();
  std::erase_if(windows,
                [](const Box& box) { return Product(box.sizes) == 0; });
  return Tiling::Create(tiling.shape(), std::move(windows)).value();
}

Values CopyWithEmptyInputs(Builder& builder, int /*which*/, const Graph& body,
                           Values args) {
  for (size_t i = 0; i < args.size(); ++i) {
    if (args[i] != Value()) continue;
    args[i] = builder.Constant(Tensor(body.type(body.inputs()[i])));
  }
  return Inline(builder, body, args);
}

// A sum of no products is zero.
Value EmptyProduct(const Expr& epilogue, const Values& in, const Dims& shape) {
  Builder& builder = in[0].builder();
  Values args = {
      Full(builder, Scalar::FromInt(ProductType(in[0].dtype()), 0), shape)};
  if (epilogue.empty()) return args.front();
  args.insert(args.end(), in.begin() + 2, in.end());
  return builder.Add(op::Map{epilogue}, args);
}

// The results that are not empty, of an op that has some.
Values FilledResults(const Graph& graph, const Op& op, Values in,
                     Builder& builder) {
  if (HasBodies(op)) {
    std::vector<bool> kept;
    for (const ValueId id : op.results) {
      kept.push_back(graph.type(id).elements() > 0);
    }
    std::ranges::replace_if(in, IsEmpty, Value());
    Values results = AddTrimmed(builder, op, in, kept, CopyWithEmptyInputs);
    std::erase(results, Value());
    return results;
  }
  if (const auto* split = op.As<op::Split>()) {
    const Tiling tiling = WithoutEmptyWindows(split->tiling);
    if (tiling.windows().size() == 1) return in;
    return builder.AddMulti(op::Split{tiling}, in);
  }
  if (const auto* concat = op.As<op::Concat>()) {
    std::erase_if(in, IsEmpty);
    if (in.size() == 1) return in;
    return {builder.Add(op::Concat{WithoutEmptyWindows(concat->tiling)}, in)};
  }
  const auto& [dtype, shape] = graph.type(op.results.front());
  if (const auto* pad = op.As<op::Pad>()) {
    return {Full(builder, pad->value, shape)};
  }
  if (const auto* reduce = op.As<op::Reduce>()) {
    return {Full(builder, IdentityOf(reduce->fn, dtype), shape)};
  }
  if (const auto* conv = op.As<op::Conv>()) {
    return {EmptyProduct(conv->epilogue, in, shape)};
  }
  if (const auto* matmul = op.As<op::Matmul>()) {
    return {EmptyProduct(matmul->epilogue, in, shape)};
  }
  if (op.Is<op::Receive>()) {
    return {builder.Fail(Invalid("there is no slot to receive"))};
  }
  CHECK(op.Is<op::Scatter>())
      << NameOf(op.attrs) << " made something of nothing";
  return {in.front()};
}

}  // namespace

absl::StatusOr<Graph> RemoveEmpty(const Graph& graph) {
  auto empty = [&](ValueId id) { return graph.type(id).elements() == 0; };
  auto rule = [&](const Op& op, Rewriter& rewriter) -> std::optional<Values> {
    if (HasDataDependentShape(op.attrs) ||
        (std::ranges::none_of(op.operands, empty) &&
         std::ranges::none_of(op.results, empty))) {
      return std::nullopt;
    }
    Builder& builder = rewriter.builder();
    Values filled;
    if (!std::ranges::all_of(op.results, empty)) {
      filled = FilledResults(graph, op, rewriter.OperandsOf(op), builder);
    }
    if (!builder.ok()) return Values();
    Values results;
    auto next = filled.begin();
    for (const ValueId id : op.results) {
      results.push_back(empty(id) ? builder.Constant(Tensor(graph.type(id)))
                                  : *next++);
    }
    return results;
  };
  return RewriteAndRemoveDead(graph, rule);
}

}  // namespace tilewright
