#include "simulator/work.h"

#include <algorithm>
#include <utility>

#include "absl/algorithm/container.h"
#include "backend/copies.h"

namespace tilewright {
namespace {

absl::Status CheckNoHazard(const Program& program, const Step& step) {
  Step writes;
  writes.compute.emplace();
  if (step.compute) writes.compute->outputs = step.compute->outputs;
  for (const Exchange& exchange : step.exchanges)
    writes.compute->outputs.push_back(exchange.to);
  const std::vector<BufferId> written = program.BuffersOf(writes);
  for (const Exchange& exchange : step.exchanges) {
    for (const BufferId id : program.BuffersOf(exchange.from)) {
      if (absl::c_linear_search(written, id)) {
        return Invalid("the step both sends and writes buffer ", id);
      }
    }
  }
  return absl::OkStatus();
}

class Preparer {
 public:
  Preparer(const Program& program, const Memory& memory, StepWork& work)
      : program_(program), memory_(memory), work_(work), finder_(program) {}

  // Adds a message for each block, and a delivery for each of its tiles.
  void Expand(const Exchange& exchange,
              std::vector<std::pair<int64_t, Delivery>>& deliveries) {
    const Buffer& buffer = program_.buffers[exchange.to];
    const int64_t width = BytesOf(buffer.type.dtype);
    buffer.layout.ForEachInstance(program_.tiles, [&](const Block& block,
                                                      int64_t instance,
                                                      int64_t tile) {
      if (instance == buffer.layout.instance(block, 0)) {
        work_.messages.push_back(Compose(exchange.from, buffer, block, width));
      }
      deliveries.emplace_back(
          buffer.on_tiles() ? tile : program_.tiles,
          Delivery{std::ssize(work_.messages) - 1,
                   memory_.At(exchange.to, instance, tile)});
    });
  }

  // The buffer's block on each tile, with no data where there is none.
  absl::StatusOr<std::vector<Operand>> Locate(BufferId id) {
    const Buffer& buffer = program_.buffers[id];
    const Layout& layout = buffer.layout;
    if (buffer.off_tiles())
      return Invalid("a vertex uses buffer ", id,
                     ", which is not on the tiles");
    std::vector<Operand> operands(program_.tiles);
    first_geometry_ = work_.geometries.size();
    const Dims whole_strides = RowMajorStrides(buffer.type.shape);
    bool is_local = true;
    layout.ForEachInstance(program_.tiles, [&](const Block& block,
                                               int64_t instance, int64_t tile) {
      Operand& operand = operands[tile];
      if (layout.rank() > 0)
        operand.first = block.box.origin[std::min(1, layout.rank() - 1)];
      for (size_t axis = 0; axis < whole_strides.size(); ++axis)
        operand.position += block.box.origin[axis] * whole_strides[axis];
      if (buffer.on_tiles()) {
        operand.data = memory_.At(id, instance, tile);
        operand.geometry =
            Share(buffer, block, layout.Strides(block.box.sizes));
      } else if (const auto place =
                     finder_.FindInPlace(buffer.alias, layout, block.box);
                 place && place->tile == tile) {
        operand.data = memory_.At(place->buffer, place->block, tile) +
                       place->offset * BytesOf(buffer.type.dtype);
        operand.geometry = Share(buffer, block, place->strides);
      } else {
        is_local = false;
      }
    });
    if (!is_local)
      return Invalid("buffer ", id, " is an alias of data on another tile");
    return operands;
  }

  absl::StatusOr<const std::byte*> LocateScalar(BufferId id) {
    ABSL_ASSIGN_OR_RETURN(const std::vector<Operand> operands, Locate(id));
    return std::ranges::find_if(
               operands, [](const Operand& one) { return one.data != nullptr; })
        ->data;
  }

 private:
  Message Compose(SourceId source, const Buffer& buffer, const Block& block,
                  int64_t width) {
    // Built in a spare one, so that the copy has no unused capacity.
    draft_.pieces.clear();
    draft_.loops.clear();
    draft_.width = width;
    draft_.bytes = buffer.BytesOf(block);
    finder_.ForEachCopy(
        source, buffer.layout, block.box, [&](const Copy& copy) {
          const std::byte* from =
              copy.buffer.valid()
                  ? memory_.At(copy.buffer, copy.block, copy.tile) +
                        copy.from * width
                  : reinterpret_cast<const std::byte*>(&copy.fill->bits);
          draft_.pieces.push_back({from, copy.to * width,
                                   static_cast<int32_t>(draft_.loops.size()),
                                   static_cast<int32_t>(copy.nest.size())});
          draft_.loops.insert(draft_.loops.end(), copy.nest.begin(),
                              copy.nest.end());
        });
    return draft_;
  }

  const Geometry* Share(const Buffer& buffer, const Block& block,
                        const Dims& strides) {
    for (size_t i = first_geometry_; i < work_.geometries.size(); ++i) {
      const Geometry* known = work_.geometries[i].get();
      if (known->type.shape == block.box.sizes && known->strides == strides)
        return known;
    }
    auto added = std::make_unique<Geometry>(
        TensorType{buffer.type.dtype, block.box.sizes}, strides);
    added->whole_strides = RowMajorStrides(buffer.type.shape);
    return work_.geometries.emplace_back(std::move(added)).get();
  }

  const Program& program_;
  const Memory& memory_;
  StepWork& work_;
  CopyFinder finder_;
  Message draft_;
  size_t first_geometry_ = 0;  // Of the buffer being located.
};

}  // namespace

absl::StatusOr<StepWork> PrepareStep(const Program& program, const Step& step,
                                     const Memory& memory) {
  ABSL_RETURN_IF_ERROR(CheckNoHazard(program, step));
  StepWork work;
  Preparer preparer(program, memory, work);
  std::vector<std::pair<int64_t, Delivery>> deliveries;
  for (const Exchange& exchange : step.exchanges)
    preparer.Expand(exchange, deliveries);
  std::ranges::stable_sort(deliveries, {},
                           [](const auto& entry) { return entry.first; });
  for (const auto& entry : deliveries) work.deliveries.push_back(entry.second);

  if (step.jump && step.jump->unless.valid()) {
    ABSL_ASSIGN_OR_RETURN(work.condition,
                          preparer.LocateScalar(step.jump->unless));
  }
  if (step.stream) {
    ABSL_ASSIGN_OR_RETURN(work.slot, preparer.LocateScalar(step.stream->index));
  }

  std::vector<std::vector<Operand>> located;  // The inputs, then the outputs.
  size_t inputs = 0;
  if (step.compute) {
    inputs = step.compute->inputs.size();
    for (const auto* ids : {&step.compute->inputs, &step.compute->outputs}) {
      for (const BufferId id : *ids) {
        ABSL_ASSIGN_OR_RETURN(located.emplace_back(), preparer.Locate(id));
      }
    }
    // Spans point into this, so it must never move.
    work.operands.reserve(
        located.size() *
        program.buffers[step.compute->outputs[0]].layout.instance_count());
  }

  size_t next = 0;
  for (int64_t tile = 0; tile <= program.tiles; ++tile) {
    const size_t first = next;
    while (next < deliveries.size() && deliveries[next].first == tile) ++next;
    TileWork one{tile,
                 absl::MakeSpan(work.deliveries).subspan(first, next - first)};
    if (step.compute && tile < program.tiles &&
        located[inputs][tile].data != nullptr) {
      for (const std::vector<Operand>& operand : located) {
        if (operand[tile].data == nullptr)
          return Invalid("an operand is missing on tile ", tile);
        work.operands.push_back(operand[tile]);
      }
      const auto own = absl::MakeSpan(work.operands).last(located.size());
      one.inputs = own.first(inputs);
      one.outputs = own.subspan(inputs);
    }
    if (!one.deliveries.empty() || !one.outputs.empty())
      work.tiles.push_back(one);
  }
  return work;
}

}  // namespace tilewright
