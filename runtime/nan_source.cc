#include "runtime/nan_source.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <vector>

#include "backend/host/evaluator.h"
#include "ir/compose.h"
#include "ir/rewriter.h"
#include "runtime/not_finite.h"

namespace tilewright {
namespace {

// Inputs and constants are tested on the host, and a view makes nothing.
bool IsTested(const Graph& graph, ValueId id) {
  const Op& op = graph.producer(id);
  return IsFloat(graph.type(id).dtype) && graph.type(id).elements() > 0 &&
         !op.Is<op::Input>() && !op.Is<op::Constant>() && !IsView(op.attrs);
}

// The first outputs say of each tested value, in order, whether it has a NaN.
absl::StatusOr<Graph> WithTests(const Graph& graph) {
  return Rewriter::Run(graph, [&](const Op& op, Rewriter& rewriter) {
    Builder& builder = rewriter.builder();
    const Values results = builder.AddMulti(op.attrs, rewriter.OperandsOf(op));
    for (size_t i = 0; i < results.size(); ++i) {
      if (!IsTested(graph, op.results[i])) continue;
      const Value x = results[i];
      Dims axes(x.rank());
      std::iota(axes.begin(), axes.end(), 0);
      builder.AddOutput(
          absl::StrCat("NaN test ", builder.graph().outputs().size()),
          Reduce(Fn::kMax, Cast(Not(Equal(x, x)), DType::kI8), axes));
    }
    return std::optional(results);
  });
}

}  // namespace

absl::StatusOr<std::optional<NanSource>> TraceNanOnDevice(
    const Graph& graph, absl::Span<const Tensor> inputs, size_t output,
    Backend& backend) {
  for (const Op& op : graph.ops()) ABSL_RETURN_IF_ERROR(backend.Supports(op));
  ABSL_ASSIGN_OR_RETURN(const Graph tested, WithTests(graph));
  ABSL_ASSIGN_OR_RETURN(const auto device,
                        backend.Compile({tested, /*is_segment=*/true}));
  ABSL_ASSIGN_OR_RETURN(const std::vector<Tensor> results, device->Run(inputs));
  if (!HasNan(results[results.size() - graph.outputs().size() + output]))
    return std::nullopt;

  // For each value with a NaN, the first op that its NaNs come from.
  IdVector<ValueId, std::optional<OpId>> sources(graph.value_count());
  for (size_t i = 0; i < inputs.size(); ++i) {
    const ValueId id = graph.inputs()[i];
    if (HasNan(inputs[i])) sources[id] = graph.producer(id).id;
  }
  auto test = results.begin();
  for (const Op& op : graph.ops()) {
    std::optional<OpId> first;
    for (const ValueId id : op.operands) {
      if (sources[id]) first = std::min(first.value_or(op.id), *sources[id]);
    }
    for (const ValueId id : op.results) {
      const auto* constant = op.As<op::Constant>();
      if (IsTested(graph, id) ? test++->ToDoubles()[0] != 0
          : constant != nullptr
              ? HasNan(constant->value.Read().value_or(Tensor()))
              : first.has_value())
        sources[id] = first.value_or(op.id);
    }
  }
  const std::optional<OpId> source = sources[graph.outputs()[output].value];
  if (!source) return std::nullopt;
  const Op& op = graph.op(*source);
  if (const auto* input = op.As<op::Input>())
    return NanSource{.input = input->name};
  return NanSource{.node = op.origin};
}

absl::StatusOr<std::optional<NanSource>> TraceNanOnHost(
    const Graph& graph, absl::Span<const Tensor> inputs, size_t output) {
  // Copies of a tensor share their bytes, so the address follows one into and
  // out of loops and branches. It gives a position in `sources`.
  std::map<const std::byte*, size_t> tainted;
  std::vector<NanSource> sources;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!HasNan(inputs[i])) continue;
    tainted[inputs[i].data()] = sources.size();
    sources.push_back({.input = graph.input_name(graph.inputs()[i])});
  }
  auto watch = [&](const Op& op, absl::Span<const Tensor> operands,
                   absl::Span<const Tensor> results) {
    if (HasBodies(op)) return;
    size_t first = sources.size();
    for (const Tensor& operand : operands) {
      const auto at = tainted.find(operand.data());
      if (at != tainted.end() && IsFloat(operand.dtype()))
        first = std::min(first, at->second);
    }
    for (const Tensor& result : results) {
      if (!HasNan(result)) {
        tainted.erase(result.data());
        continue;
      }
      if (first == sources.size()) sources.push_back({.node = op.origin});
      tainted[result.data()] = first;
    }
  };
  ABSL_ASSIGN_OR_RETURN(const std::vector<Tensor> outputs,
                        EvaluateWatching(graph, inputs, watch));
  if (!HasNan(outputs[output])) return std::nullopt;
  return sources[tainted.at(outputs[output].data())];
}

}  // namespace tilewright
