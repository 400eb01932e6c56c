#include "lowering/emitter.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include "absl/functional/overload.h"
#include "backend/machine/machine_model.h"
#include "backend/program/copies.h"
#include "backend/target.h"
#include "lowering/layout/propagation.h"
#include "support/arithmetic.h"

namespace tilewright {
namespace {

// Whether a view that keeps the shape also keeps every element in its place.
bool KeepsOrder(const View& view) {
  return std::visit(
      absl::Overload([](const op::Permute& op) { return op.from.IsIdentity(); },
                     [](const op::Reverse& op) { return op.axes.empty(); },
                     [](const auto&) { return true; }),
      view);
}

// Vertices load whole vectors, so their innermost axis must be contiguous.
bool IsContiguous(const Layout& layout, const Dims& sizes,
                  const Dims& strides) {
  for (const int64_t axis : std::views::reverse(layout.order.sources())) {
    if (sizes[axis] > 1) return strides[axis] == 1;
  }
  return true;
}

}  // namespace

Emitter::Emitter(const Target& target)
    : target_(target), program_{.tiles = target.tiles()} {}

void Emitter::set_layer(const Layer& layer) {
  const auto [entry, is_new] = layers_.try_emplace(layer);
  if (is_new) entry->second = program_.layers.Add(layer);
  layer_ = entry->second;
}

SourceId Emitter::Add(Source source) {
  int depth = 0;
  for (const SourceId operand : source.operands)
    depth = std::max(depth, depths_[operand] + 1);
  depths_.Add(depth);
  return program_.sources.Add(std::move(source));
}

SourceId Emitter::Read(BufferId buffer) {
  return Add({program_.buffers[buffer].type, buffer});
}

SourceId Emitter::Apply(const View& view, SourceId source) {
  const auto* last = std::get_if<View>(&program_.sources[source].how);
  if (last != nullptr && std::holds_alternative<op::Reshape>(*last) &&
      std::holds_alternative<op::Reshape>(view)) {
    source = program_.sources[source].operands[0];
  }
  const TensorType from = type(source);
  const TensorType to{from.dtype, ShapeAfter(view, from.shape)};
  return to == from && KeepsOrder(view) ? source : Add({to, view, {source}});
}

SourceId Emitter::Apply(absl::Span<const View> views, SourceId source) {
  for (const View& view : views) source = Apply(view, source);
  return source;
}

SourceId Emitter::Concat(const Tiling& tiling, Sources parts) {
  const TensorType whole{type(parts[0]).dtype, tiling.shape()};
  return Add({whole, op::Concat{tiling}, std::move(parts)});
}

Layout Emitter::Rotated(Layout layout) {
  const auto [entry, is_new] = first_tiles_.try_emplace(layout);
  if (is_new)
    entry->second = RotatedAnew(layout).replicas[0] - layout.replicas[0];
  for (int64_t& replica : layout.replicas) replica += entry->second;
  return layout;
}

Layout Emitter::RotatedAnew(Layout layout) {
  const int64_t count = layout.instance_count();
  // On a grid, a shift would make every block travel. It is worth that only for
  // a tensor on a few tiles.
  if (MachineModel(target_).has_grid() && 2 * count > tiles()) return layout;
  // Neighbours that share a multicast are an even tile and the next.
  if (count > 1) next_tile_ = RoundUp(next_tile_, 2) % tiles();
  for (int64_t& replica : layout.replicas) replica += next_tile_;
  next_tile_ = (next_tile_ + count) % tiles();
  return layout;
}

BufferId Emitter::NewBuffer(BufferKind kind, DType dtype, Layout layout) {
  TensorType type{dtype, {}};
  for (const Parts& parts : layout.axes) {
    type.shape.push_back(std::ranges::max(parts, {}, &Part::end).end());
  }
  return program_.buffers.Add(
      {kind, std::move(type), std::move(layout), layer_});
}

BufferId Emitter::BufferOf(SourceId source) const {
  const auto* id = std::get_if<BufferId>(&program_.sources[source].how);
  return id != nullptr ? *id : BufferId();
}

bool Emitter::IsOffTiles(SourceId source) const {
  const BufferId id = BufferOf(source);
  return id.valid() && program_.buffers[id].off_tiles();
}

bool Emitter::IsOnHost(SourceId source) const {
  return IsOffTiles(source) &&
         program_.buffers[BufferOf(source)].kind == BufferKind::kHost;
}

bool Emitter::LiesIn(SourceId source, const Layout& layout) const {
  if (layout.replicas.size() > 1) return false;
  std::vector<View> views;
  SourceId root = source;
  while (const auto* view = std::get_if<View>(&program_.sources[root].how)) {
    views.push_back(*view);
    root = program_.sources[root].operands[0];
  }
  const BufferId buffer = BufferOf(root);
  if (!buffer.valid()) return EachBlockLiesIn(source, layout);
  if (!program_.buffers[buffer].on_tiles()) return false;
  const auto [entry, is_new] = lies_in_.try_emplace(
      {program_.buffers[buffer].layout, std::move(views), layout});
  if (is_new) entry->second = EachBlockLiesIn(source, layout);
  return entry->second;
}

bool Emitter::EachBlockLiesIn(SourceId source, const Layout& layout) const {
  CopyFinder finder(program_);
  Block block = layout.block(0);
  Dims parts(layout.rank());
  do {
    const std::optional<InPlace> place =
        finder.FindInPlace(source, layout, block.box);
    if (!place || place->tile != layout.TileOf(block, 0, tiles()) ||
        !IsContiguous(layout, block.box.sizes, place->strides)) {
      return false;
    }
  } while (layout.Advance(parts, block));
  return true;
}

BufferId Emitter::Fetch(SourceId source, Layout layout) {
  const BufferId same = BufferOf(source);
  // Off the tiles, a buffer's layout looks like one block on tile 0.
  if (same.valid() && !IsOffTiles(source) &&
      program_.buffers[same].layout == layout)
    return same;
  const bool in_place = LiesIn(source, layout);
  const BufferId id =
      NewBuffer(in_place ? BufferKind::kAlias : BufferKind::kTemporary,
                type(source).dtype, std::move(layout));
  if (in_place) {
    program_.buffers[id].alias = source;
  } else {
    Copy(source, id);
  }
  return id;
}

BufferId Emitter::WindowOf(SourceId whole, Layout layout) {
  const BufferId same = BufferOf(whole);
  if (same.valid() && program_.buffers[same].layout == layout) return same;
  const BufferId id =
      NewBuffer(BufferKind::kAlias, type(whole).dtype, std::move(layout));
  program_.buffers[id].alias = whole;
  return id;
}

void Emitter::Copy(SourceId from, BufferId to) {
  exchanges_.push_back({from, to});
}

int64_t Emitter::EndStep(std::optional<Compute> compute,
                         std::optional<Jump> jump) {
  program_.steps.push_back(
      {layer_, std::exchange(exchanges_, {}), std::move(compute), jump, runs_});
  return std::ssize(program_.steps) - 1;
}

}  // namespace tilewright
