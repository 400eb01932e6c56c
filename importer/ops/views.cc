// Ops that rearrange, repeat, join or part whole tensors.

#include <algorithm>
#include <array>

#include "importer/ops/families.h"
#include "importer/ops/formulas.h"
#include "support/arithmetic.h"

namespace tilewright::importer {
namespace {

Items Identity(Node& node) { return {node.item(0)}; }

Value ReshapeTo(Node& node) {
  const Value x = node.input(0);
  const Dims stated = node.KnownInts(1);
  const bool zero_copies = !node.Flag("allowzero");
  Dims shape = stated;
  for (int i = 0; zero_copies && i < std::ssize(shape); ++i) {
    if (shape[i] == 0) shape[i] = x.dim(i);
  }
  if (const auto open = std::ranges::find(shape, -1); open != shape.end()) {
    *open = 1;
    // An empty axis that is copied cancels out, as any other size would.
    Dims from = x.shape();
    Dims to = shape;
    for (int i = 0; zero_copies && node.ok() && i < std::ssize(to); ++i) {
      if (stated[i] == 0) from[i] = to[i] = 1;
    }
    const int64_t rest = Product(to);
    if (node.Check(rest > 0 && Product(from) % rest == 0, "cannot reshape ",
                   ToString(x.shape()), " to ", ToString(stated))) {
      *open = Product(from) / rest;
    }
  }
  return Reshape(x, shape);
}

Value FlattenAt(Node& node) {
  const Value x = node.input(0);
  const int64_t axis = node.Int("axis");
  return Flatten(x, axis == x.rank() ? axis : AxisOf(x, axis));
}

Value SqueezeAxes(Node& node) {
  const Value x = node.input(0);
  const Dims axes = node.IntsOrInput("axes", 1);
  if (!axes.empty()) return Squeeze(x, axes);
  Dims shape;
  for (const int64_t size : x.shape()) {
    if (size != 1) shape.push_back(size);
  }
  return Reshape(x, shape);
}

Value UnsqueezeAxes(Node& node) {
  const Value x = node.input(0);
  const Dims stated = node.IntsOrInput("axes", 1);
  const int64_t rank = x.rank() + std::ssize(stated);
  Dims axes = stated;
  for (int64_t& axis : axes) axis += axis < 0 ? rank : 0;
  std::ranges::sort(axes);
  if (!node.Check(CheckAxes(axes, Dims(rank)).ok(), ToString(stated),
                  " are not distinct axes of a result of rank ", rank)) {
    return x;
  }
  Dims shape = x.shape();
  for (const int64_t axis : axes) shape.insert(shape.begin() + axis, 1);
  return Reshape(x, shape);
}

Value TransposeAxes(Node& node) {
  const Value x = node.input(0);
  Dims sources = node.Ints("perm");
  if (sources.empty()) {
    sources = Range(0, x.rank());
    std::ranges::reverse(sources);
  }
  return Transpose(x, sources);
}

Value Expand(Node& node) {
  const Value x = node.input(0);
  const Dims stated = node.KnownInts(1);
  return BroadcastTo(x, BroadcastShapes(x.shape(), stated).value_or(stated));
}

Value Tile(Node& node) {
  Value x = node.input(0);
  const Dims repeats = node.KnownInts(1);
  node.Check(std::ssize(repeats) == x.rank(), "the repeats ", ToString(repeats),
             " do not match the axes of ", x.type());
  for (int axis = 0; node.ok() && axis < std::ssize(repeats); ++axis) {
    if (repeats[axis] == 1) continue;
    Dims shape = x.shape();
    shape[axis] = Product({shape[axis], repeats[axis]});
    x = Reshape(Repeat(Unsqueeze(x, axis), axis, repeats[axis]), shape);
  }
  return x;
}

Value ConcatInputs(Node& node) {
  const Values inputs = node.inputs();
  // An empty part adds nothing, and exporters are careless of its other sizes.
  Values parts = inputs;
  std::erase_if(parts, [](Value part) { return part.elements() == 0; });
  return Concat(parts.empty() ? inputs : parts, node.Int("axis"));
}

Values SplitInput(Node& node) {
  const Value x = node.input(0);
  const int64_t axis = node.Int("axis");
  const int64_t count = node.output_count();
  Dims sizes = node.IntsOrInput("split", 1);
  if (sizes.empty()) {
    const int64_t size = CeilDiv(x.dim(axis), count);
    node.Check(node.version() >= 18 || size * count == x.dim(axis), "axis ",
               axis, " of ", x.type(), " does not split evenly into ", count);
    for (int64_t i = 0; i < count; ++i) {
      sizes.push_back(std::clamp<int64_t>(x.dim(axis) - i * size, 0, size));
    }
  }
  const int64_t parts = node.Int("num_outputs", std::ssize(sizes));
  node.Check(parts == count, "it makes ", parts, " parts for ", count,
             " outputs");
  return Split(x, axis, sizes);
}

// Checks the input of the two ops below, and gives their block's size.
int64_t ReadBlockSize(Node& node) {
  const int64_t size = node.Int("blocksize");
  node.CheckRank(node.input(0), "the input", 4, 4);
  return node.Check(size > 0 && size <= kMaxTableSize, "blocksize is ", size)
             ? size
             : 1;
}

Value DepthToSpace(Node& node) {
  const Value x = node.input(0);
  const int64_t b = ReadBlockSize(node);
  const int64_t n = x.dim(0);
  const int64_t c = x.dim(1) / (b * b);
  const int64_t h = x.dim(2);
  const int64_t w = x.dim(3);
  const Value blocks =
      node.Choice("mode", {"DCR", "CRD"}) == "DCR"
          ? Transpose(Reshape(x, {n, b, b, c, h, w}), {0, 3, 4, 1, 5, 2})
          : Transpose(Reshape(x, {n, c, b, b, h, w}), {0, 1, 4, 2, 5, 3});
  return Reshape(blocks, {n, c, h * b, w * b});
}

Value SpaceToDepth(Node& node) {
  const Value x = node.input(0);
  const int64_t b = ReadBlockSize(node);
  const int64_t n = x.dim(0);
  const int64_t c = x.dim(1);
  const int64_t h = x.dim(2) / b;
  const int64_t w = x.dim(3) / b;
  return Reshape(Transpose(Reshape(x, {n, c, h, b, w, b}), {0, 3, 5, 1, 2, 4}),
                 {n, Product({c, b, b}), h, w});
}

constexpr auto kOps = std::to_array<OpEntry>({
    {"Concat", ConcatInputs},
    {"DepthToSpace", DepthToSpace},
    {"Expand", Expand},
    {"Flatten", FlattenAt},
    {"Identity", Identity},
    {"Reshape", ReshapeTo},
    {"SpaceToDepth", SpaceToDepth},
    {"Split", SplitInput},
    {"Squeeze", SqueezeAxes},
    {"Tile", Tile},
    {"Transpose", TransposeAxes},
    {"Unsqueeze", UnsqueezeAxes},
});

}  // namespace

OpEntries ViewOps() { return kOps; }

}  // namespace tilewright::importer
