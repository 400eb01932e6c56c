#include "importer/padded_nodes.h"

#include <algorithm>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include "importer/node.h"
#include "importer/padded_ops.h"

namespace tilewright::importer {
namespace {

// Shape or Size. Each size is a line through those of a full and of an empty
// selection.
Items ImportSizes(Frame& frame, Value x, const Padded& padded,
                  ImportNode import) {
  Builder& builder = frame.builder();
  Dims none = x.shape();
  none[padded.axis] = 0;
  Items full = import(frame, {x});
  const Items empty = import(frame, {Full(builder, {x.dtype()}, none)});
  if (!builder.ok()) return {};
  const Value most = full[0].tensors[0];
  const Value least = empty[0].tensors[0];
  Counted counted{frame.Evaluate(most).value(), frame.Evaluate(least).value(),
                  padded.selection};
  if (counted.full == counted.empty) return full;
  const auto& [count, capacity] = padded.selection;
  const Value sizes =
      least + (most - least) / static_cast<double>(capacity) * count;
  frame.padding().counted[sizes.id()] = std::move(counted);
  return {sizes};
}

// Marks a tensor that a node made in the `shape` that `sizes` stand for.
void MarkByShape(Frame& frame, Value result, Value shape,
                 const Counted& sizes) {
  const std::vector<int64_t> full = sizes.full.ToInts();
  const std::vector<int64_t> empty = sizes.empty.ToInts();
  for (int64_t i = 0; i < std::ssize(full); ++i) {
    if (full[i] == empty[i]) continue;
    Padded padded{result.rank() - std::ssize(full) + i, sizes.selection};
    if (full[i] != sizes.selection.capacity)
      padded.selection = {Reshape(Slice(shape, 0, i, 1), {}), full[i]};
    const auto at =
        frame.padding().padded.try_emplace(result.id(), padded).first;
    if (empty[i] != 0 || full[i] < 2 || at->second.axis != padded.axis)
      frame.builder().Fail(CannotFollowPadding());
  }
}

// x[:end] of a padded vector, where `end` is a count, as PyTorch's old exporter
// writes y[mask] = x. `reads` are the Slice's.
Items ImportPrefix(Frame& frame, Items reads, ImportNode import) {
  Builder& builder = frame.builder();
  Padding& padding = frame.padding();
  const Value x = reads[0].tensors[0];
  const Value end = reads[2].tensors[0];
  reads[2] = builder.Constant(padding.counted.at(end.id()).full);
  const auto padded = padding.padded.find(x.id());
  if (padded == padding.padded.end() || x.rank() != 1 ||
      TensorsOf(import(frame, reads)) != Values{x})
    return {builder.Fail(CannotFollowPadding())};
  const Value prefix = builder.Add(op::Reshape{x.shape()}, {x});
  const Value count = Min(RealSize(padded->second.selection, x.elements()),
                          Reshape(Cast(end, DType::kI64), {}));
  padding.padded[prefix.id()] = {0, {count, x.elements()}};
  return {prefix};
}

// PyTorch's new exporter writes the count of a mask as its sum.
void NoteSumOfMask(Frame& frame, Value terms, Value sum) {
  if (terms.dtype() != DType::kI64 || sum.elements() != 1 ||
      terms.elements() < 2 || frame.StageOf(sum) == Stage::kConstant)
    return;
  const Graph& graph = frame.builder().graph();
  const Op& cast = graph.producer(terms.id());
  const auto* map = cast.As<op::Map>();
  if (map == nullptr || map->expr.code.back().fn != Fn::kCast ||
      graph.type(cast.operands[0]).dtype != DType::kBool)
    return;
  const Tensor full(Scalar::FromInt(DType::kI64, terms.elements()));
  frame.padding().counted[sum.id()] = {full.Reshaped(sum.shape()),
                                       Tensor(sum.type()),
                                       {Reshape(sum, {}), terms.elements()}};
}

// Whether a view's result has the same axes whatever the mask picks.
bool KeepsItsAxes(const SourceNode& node, Frame& frame, const Values& in,
                  Value result) {
  const std::string_view op = node.op->name;
  const auto at = frame.padding().padded.find(result.id());
  if (at == frame.padding().padded.end()) return true;
  // With no axes named, it also drops that of a single row.
  if (op == "Squeeze")
    return in.size() > 1 || node.attributes.contains("axes") ||
           result.rank() == 1;
  if (op != "Reshape" || frame.padding().Involves(in.back())) return true;
  const absl::StatusOr<Tensor> shape = frame.Evaluate(in.back());
  return shape.ok() && shape->Get(at->second.axis).ToInt() <= 0;
}

Items ImportOnPadded(const SourceNode& node, Frame& frame, Items reads,
                     ImportNode import) {
  Builder& builder = frame.builder();
  const Padding& padding = frame.padding();
  const std::string_view op = node.op->name;
  const Values tensors = TensorsOf(reads);
  if (op == "Shape" || op == "Size") {
    const auto at = padding.padded.find(tensors[0].id());
    if (at == padding.padded.end()) return import(frame, reads);
    return ImportSizes(frame, tensors[0], at->second, import);
  }
  if (op == "Slice" && reads.size() > 2 && tensors.size() == reads.size() &&
      padding.counted.contains(tensors[2].id()))
    return ImportPrefix(frame, std::move(reads), import);
  // A shape is that of a full selection.
  std::optional<Counted> sizes;
  if (op == "Reshape" || op == "Expand" || op == "ConstantOfShape") {
    if (const auto at = padding.counted.find(tensors.back().id());
        at != padding.counted.end()) {
      reads.back() = builder.Constant(sizes.emplace(at->second).full);
    }
  }
  // The node is imported by itself first, so that its ops can be looked over.
  Frame own(&frame);
  Items forms = import(own, WithTensors(reads, own.Capture(TensorsOf(reads))));
  const absl::StatusOr<Graph> graph = own.Finish(TensorsOf(forms));
  if (!graph.ok()) return {builder.Fail(own.builder().status())};
  const Values results = InlineOnPadded(frame, *graph, own.captured());
  if (!builder.ok()) return {};
  if (results.empty()) return forms;
  if (sizes) MarkByShape(frame, results[0], tensors.back(), *sizes);
  // These take only the shape of their input.
  if (op == "EyeLike" || op == "RandomNormalLike" ||
      op == "RandomUniformLike") {
    if (const auto at = padding.padded.find(tensors[0].id());
        at != padding.padded.end())
      frame.padding().padded[results[0].id()] = at->second;
  }
  if (!KeepsItsAxes(node, frame, tensors, results[0]))
    return {builder.Fail(CannotFollowPadding())};
  return WithTensors(forms, results);
}

}  // namespace

Items ImportWithPadding(const SourceNode& node, Frame& frame, Items reads,
                        ImportNode import) {
  const Padding& padding = frame.padding();
  // The nodes of a function body each take care of padding themselves.
  if (padding.padded.empty() ||
      std::holds_alternative<FunctionBody>(node.op->import))
    return import(frame, reads);
  const Values tensors = TensorsOf(reads);
  if (std::ranges::any_of(tensors,
                          [&](Value x) { return padding.Involves(x); }))
    return ImportOnPadded(node, frame, std::move(reads), import);
  Items results = import(frame, reads);
  if (node.op->name == "ReduceSum" && frame.builder().ok())
    NoteSumOfMask(frame, tensors[0], results[0].tensors[0]);
  return results;
}

}  // namespace tilewright::importer
