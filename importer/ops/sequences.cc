// Sequences and optionals. Their lengths, and whether they hold anything, are
// settled at compile time, so most of these ops add nothing to the graph.

#include <algorithm>
#include <array>
#include <vector>

#include "importer/ops/families.h"
#include "importer/ops/formulas.h"
#include "importer/translate.h"

namespace tilewright::importer {
namespace {

Item InputSequence(const Node& node, int index = 0) {
  Item item = node.item(index);
  if (node.Check(item.kind == Item::Kind::kSequence, "input ", index, " is ",
                 item.Describe(), ", but must be a sequence"))
    return item;
  return Item::Sequence(DType::kF32, {});
}

bool CheckLength(const Node& node, int64_t length) {
  if (length > kMaxSequenceLength) {
    node.Refuse(absl::StrCat("its sequence would have ", length,
                             " tensors, but the limit is ",
                             kMaxSequenceLength));
  }
  return node.ok();
}

Items Checked(const Node& node, Item sequence) {
  CheckLength(node, std::ssize(sequence.tensors));
  for (const Value& element : sequence.tensors) {
    node.Check(element.dtype() == sequence.dtype, "a sequence of ",
               sequence.dtype, " can't hold ", element.type());
  }
  return {std::move(sequence)};
}

// Input `index` as a place in a sequence, from 0 to `last`.
int64_t Position(const Node& node, int index, int64_t length, int64_t last) {
  const int64_t given = node.has_input(index) ? node.KnownInt(index) : last;
  const int64_t position = given < 0 ? given + length : given;
  node.Check(position >= 0 && position <= last, "position ", given,
             " is out of range for a sequence of ", length, " tensors");
  return position;
}

Items SequenceEmpty(Node& node) {
  return {Item::Sequence(node.Type("dtype", DType::kF32), {})};
}

Items SequenceConstruct(Node& node) {
  return Checked(node, Item::Sequence(node.input(0).dtype(), node.inputs()));
}

Value SequenceLength(Node& node) {
  return Full(
      node.builder(),
      Scalar::FromInt(DType::kI64, std::ssize(InputSequence(node).tensors)));
}

Items SequenceInsert(Node& node) {
  Item sequence = InputSequence(node);
  Values& elements = sequence.tensors;
  const Value x = node.input(1);
  const int64_t length = std::ssize(elements);
  const int64_t position = Position(node, 2, length, length);
  // PyTorch's exporter leaves the type out of an empty list.
  if (elements.empty()) sequence.dtype = x.dtype();
  node.Check(x.dtype() == sequence.dtype, "a sequence of ", sequence.dtype,
             " can't hold ", x.type());
  if (CheckLength(node, length + 1))
    elements.insert(elements.begin() + position, x);
  return {std::move(sequence)};
}

Items SequenceErase(Node& node) {
  Item sequence = InputSequence(node);
  const int64_t length = std::ssize(sequence.tensors);
  const int64_t position = Position(node, 1, length, length - 1);
  if (node.ok()) sequence.tensors.erase(sequence.tensors.begin() + position);
  return {std::move(sequence)};
}

Value Stack(Values elements, int64_t axis) {
  for (Value& element : elements) element = Unsqueeze(element, axis);
  return Concat(elements, axis);
}

Value SequenceAt(Node& node) {
  const Values elements = InputSequence(node).tensors;
  const Value index = node.ScalarInput(1);
  // Among tensors of one shape, the device can choose.
  if (!elements.empty() && elements[0].rank() < kMaxRank &&
      !node.IfConstant(index) &&
      std::ranges::count(elements, elements[0].type(), &Value::type) ==
          std::ssize(elements)) {
    return Take(Stack(elements, 0), index, 0);
  }
  const int64_t length = std::ssize(elements);
  const int64_t position = Position(node, 1, length, length - 1);
  return node.ok() ? elements[position] : index;
}

Value ConcatFromSequence(Node& node) {
  const Values elements = InputSequence(node).tensors;
  const int64_t axis = node.Int("axis");
  const bool stacks = node.Flag("new_axis");
  if (elements.empty())
    return node.builder().Fail(Invalid("the sequence is empty"));
  return stacks ? Stack(elements, axis) : Concat(elements, axis);
}

Items SplitToSequence(Node& node) {
  const Value x = node.input(0);
  const int64_t axis = AxisOf(x, node.Int("axis"));
  const bool squeezes = !node.Flag("keepdims") && !node.has_input(1);
  Dims sizes;
  if (node.has_input(1) && node.input(1).rank() > 0) {
    sizes = node.KnownInts(1);
  } else {
    const int64_t size = node.has_input(1) ? node.KnownInt(1) : 1;
    const int64_t total = x.dim(axis);
    if (!node.Check(size > 0, "the size of a part is ", size) ||
        !CheckLength(node, total / size))
      return {};
    for (int64_t left = total; left > 0; left -= size)
      sizes.push_back(std::min(left, size));
  }
  if (!CheckLength(node, std::ssize(sizes))) return {};
  Values parts =
      sizes.empty() && x.dim(axis) == 0 ? Values() : Split(x, axis, sizes);
  for (Value& part : parts) part = squeezes ? Squeeze(part, {axis}) : part;
  return {Item::Sequence(x.dtype(), std::move(parts))};
}

Items SequenceMap(Node& node) {
  const SourceGraph& body = node.Subgraph("body");
  const size_t length = InputSequence(node).tensors.size();
  Items results(body.outputs.size(), Item::Sequence(node.item(0).dtype, {}));
  for (size_t at = 0; node.ok() && at < length; ++at) {
    Items args;
    for (int i = 0; i < node.input_count(); ++i) {
      const Item input = node.item(i);
      const bool is_mapped = input.kind == Item::Kind::kSequence;
      if (!node.Check(!is_mapped || input.tensors.size() == length,
                      "its sequences differ in length"))
        return {};
      args.push_back(is_mapped ? input.tensors[at] : input);
    }
    const Items made = Call(node, body, node.frame(), args, node.captured());
    for (size_t i = 0; i < made.size(); ++i) {
      const Value element =
          TensorOf(made[i], node.builder(), "an output of its body");
      results[i].dtype = element.dtype();
      results[i].tensors.push_back(element);
    }
  }
  return results;
}

Items Optional(Node& node) {
  node.Ignore({"type"});
  return {node.has_input(0) ? node.item(0) : Item()};
}

Value OptionalHasElement(Node& node) {
  const bool has =
      node.has_input(0) && node.item(0).kind != Item::Kind::kNothing;
  return Filled(node.builder(), DType::kBool, has ? 1 : 0);
}

Items OptionalGetElement(Node& node) {
  node.Check(node.item(0).kind != Item::Kind::kNothing,
             "the optional is empty");
  return {node.item(0)};
}

constexpr auto kOps = std::to_array<OpEntry>({
    {"ConcatFromSequence", ConcatFromSequence},
    {"Optional", Optional},
    {"OptionalGetElement", OptionalGetElement},
    {"OptionalHasElement", OptionalHasElement, "", OpKind::kReadsOnlyShapes},
    {"SequenceAt", SequenceAt,
     "Among tensors of different shapes, the model is compiled for the "
     "position."},
    {"SequenceConstruct", SequenceConstruct},
    {"SequenceEmpty", SequenceEmpty},
    {"SequenceErase", SequenceErase},
    {"SequenceInsert", SequenceInsert},
    {"SequenceLength", SequenceLength, "", OpKind::kReadsOnlyShapes},
    {"SequenceMap", SequenceMap, "Unrolled."},
    {"SplitToSequence", SplitToSequence},
});

}  // namespace

OpEntries SequenceOps() { return kOps; }

}  // namespace tilewright::importer
