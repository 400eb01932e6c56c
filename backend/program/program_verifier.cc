#include "backend/program/program_verifier.h"

#include <algorithm>
#include <functional>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "backend/machine/machine_model.h"
#include "backend/program/liveness.h"
#include "backend/program/vertex_rules.h"
#include "backend/target.h"

namespace tilewright {
namespace {

// An exchange follows its sources by recursion.
constexpr int kMaxSourceDepth = 128;
// Far past any tile, and too little to overflow.
constexpr int64_t kMaxOffset = int64_t{1} << 48;

absl::Status Require(bool holds, std::string_view fault) {
  return holds ? absl::OkStatus() : Invalid(fault);
}

bool IsOffset(int64_t value) {
  return value >= -kMaxOffset && value <= kMaxOffset;
}

bool IsHome(const Buffer& buffer) {
  for (int axis = 0; axis < buffer.layout.rank(); ++axis) {
    int64_t end = 0;
    for (const Part& part : buffer.layout.axes[axis]) {
      if (std::exchange(end, part.end()) != part.begin) return false;
    }
    if (end != buffer.type.shape[axis]) return false;
  }
  return buffer.layout.replicas.size() == 1;
}

absl::Status CheckLayout(const Layout& layout, const Dims& shape,
                         int64_t tiles) {
  ABSL_RETURN_IF_ERROR(Require(layout.axes.size() == shape.size() &&
                                   layout.order.rank() == layout.rank(),
                               "its layout is of another rank"));
  int64_t instances = std::ssize(layout.replicas);
  for (size_t axis = 0; axis < shape.size() && instances <= tiles; ++axis) {
    instances *= std::ssize(layout.axes[axis]);
    for (const auto& [begin, size, tile] : layout.axes[axis]) {
      ABSL_RETURN_IF_ERROR(Require(begin >= 0 && size >= 1 &&
                                       size <= shape[axis] - begin &&
                                       IsOffset(tile),
                                   "a block lies outside it"));
    }
  }
  ABSL_RETURN_IF_ERROR(
      Require(instances >= 1 && instances <= tiles &&
                  std::ranges::all_of(layout.replicas, IsOffset),
              "it has no blocks, or too many"));
  // Offsets may be negative, as after a reversal, but no sum of them.
  int64_t lowest = std::ranges::min(layout.replicas);
  for (const Parts& parts : layout.axes)
    lowest += std::ranges::min(parts, {}, &Part::tile).tile;
  ABSL_RETURN_IF_ERROR(
      Require(lowest >= 0, "a block lies before the first tile"));
  std::vector<bool> is_held(tiles);
  layout.ForEachInstance(tiles, [&](const Block&, int64_t, int64_t tile) {
    if (!is_held[tile - layout.first_tile]) --instances;
    is_held[tile - layout.first_tile] = true;
  });
  return Require(instances == 0, "a tile holds two of its blocks");
}

class Verifier {
 public:
  Verifier(const Program& program, const Target& target)
      : program_(program), target_(target) {}

  absl::StatusOr<Patterns> Verify(ThreadPool& pool) {
    ABSL_RETURN_IF_ERROR(
        Require(program_.io_tiles >= 0 && program_.io_tiles < target_.tiles() &&
                    program_.tiles >= 1 &&
                    program_.tiles <= target_.tiles() - program_.io_tiles,
                "the program is for another number of tiles"));
    ABSL_RETURN_IF_ERROR(
        Require(program_.shards >= 1 && program_.shards <= kMaxChips,
                "its count of shards is out of range"));
    ABSL_RETURN_IF_ERROR(
        Each("buffer", program_.buffers, &Verifier::CheckBuffer));
    ABSL_RETURN_IF_ERROR(
        Each("source", program_.sources, &Verifier::CheckSource));
    ABSL_RETURN_IF_ERROR(
        Each("buffer", program_.buffers, &Verifier::CheckAlias));
    ABSL_RETURN_IF_ERROR(CheckPorts());
    ABSL_RETURN_IF_ERROR(Each("step", program_.steps, &Verifier::CheckStep));
    ABSL_RETURN_IF_ERROR(CheckWaits());
    ABSL_RETURN_IF_ERROR(CheckParts());
    patterns_ = FindPatterns(program_, pool);
    ABSL_RETURN_IF_ERROR(Each("step", program_.steps, &Verifier::CheckBlocks));
    return std::move(patterns_);
  }

 private:
  template <typename List, typename Check>
  absl::Status Each(std::string_view noun, const List& items, Check check) {
    int64_t at = 0;
    for (const auto& item : items) {
      if (const absl::Status status = (this->*check)(item); !status.ok())
        return InContext(status, absl::StrCat(noun, " ", at));
      ++at;
    }
    return absl::OkStatus();
  }

  // Whether there is such a buffer, and it passes `test`.
  template <typename Test>
  bool Is(BufferId id, Test test) const {
    return program_.buffers.contains(id) &&
           std::invoke(test, program_.buffers[id]);
  }
  bool IsOfKind(BufferId id, BufferKind kind) const {
    return Is(id, [&](const Buffer& buffer) { return buffer.kind == kind; });
  }
  bool HasMemory(BufferId id) const {
    return Is(id, [](const Buffer& buffer) {
      return buffer.kind != BufferKind::kAlias;
    });
  }
  bool IsOperand(BufferId id) const {
    return Is(id, [](const Buffer& buffer) {
      return !buffer.off_tiles() && buffer.layout.first_tile == 0;
    });
  }

  absl::Status CheckBuffer(const Buffer& buffer) {
    ABSL_RETURN_IF_ERROR(CheckShape(buffer.type.shape, kMaxLoweredRank));
    ABSL_RETURN_IF_ERROR(
        Require(program_.layers.contains(buffer.layer), "it has no layer"));
    if (buffer.off_tiles())
      return Require(buffer.layout == Layout::Whole(buffer.type.shape),
                     "it is off the tiles, but not one block");
    const bool is_io = buffer.layout.first_tile != 0;
    ABSL_RETURN_IF_ERROR(
        Require(!is_io || buffer.layout.first_tile == program_.tiles,
                "its first tile is not the first I/O tile"));
    ABSL_RETURN_IF_ERROR(
        CheckLayout(buffer.layout, buffer.type.shape, program_.tiles));
    ABSL_RETURN_IF_ERROR(Require(
        !is_io || TileMap(buffer, program_.tiles).end() <= program_.all_tiles(),
        "a block lies after the last tile"));
    return Require(
        !buffer.on_tiles() ||
            ((buffer.addresses.size() == 1 ||
              std::ssize(buffer.addresses) == buffer.layout.instance_count()) &&
             std::ranges::all_of(buffer.addresses,
                                 [](int64_t at) {
                                   return at >= 0 && IsOffset(at) &&
                                          at % kAlignment == 0;
                                 })),
        "an address is missing, unaligned or out of range");
  }

  absl::Status CheckSource(const Source& source) {
    ABSL_RETURN_IF_ERROR(CheckShape(source.type.shape, kMaxLoweredRank));
    int depth = 1;
    bool is_readable = source.type.elements() > 0;
    std::vector<Dims> shapes;
    for (const SourceId id : source.operands) {
      ABSL_RETURN_IF_ERROR(
          Require(depths_.contains(id) &&
                      program_.sources[id].type.dtype == source.type.dtype,
                  "an operand is missing, or of another type"));
      depth = std::max(depth, depths_[id] + 1);
      is_readable = is_readable && depths_[id] > 0;
      shapes.push_back(program_.sources[id].type.shape);
    }
    bool agrees = false;
    if (const auto* id = std::get_if<BufferId>(&source.how)) {
      agrees = shapes.empty() && program_.buffers.contains(*id) &&
               program_.buffers[*id].type == source.type;
      is_readable =
          is_readable && HasMemory(*id) && IsHome(program_.buffers[*id]);
    } else if (const auto* concat = std::get_if<op::Concat>(&source.how)) {
      agrees =
          !shapes.empty() && concat->tiling.shape() == source.type.shape &&
          std::ranges::equal(concat->tiling.windows(), shapes, {}, &Box::sizes);
    } else if (shapes.size() == 1) {
      ABSL_ASSIGN_OR_RETURN(
          const Dims shape,
          std::visit(
              [&](const auto& view) { return ViewShape(view, shapes[0]); },
              std::get<View>(source.how)));
      agrees = shape == source.type.shape;
    }
    depths_.Add(is_readable && depth <= kMaxSourceDepth ? depth : 0);
    return Require(agrees, "its type is not what it is made of");
  }

  // Whether each block of the buffer is a box of the source.
  bool Covers(SourceId id, const Buffer& buffer) const {
    if (!depths_.contains(id) || depths_[id] == 0 ||
        buffer.type.elements() == 0)
      return false;
    const TensorType& type = program_.sources[id].type;
    return type.dtype == buffer.type.dtype &&
           std::ranges::equal(buffer.type.shape, type.shape, std::less_equal());
  }

  absl::Status CheckAlias(const Buffer& buffer) {
    return Require(
        buffer.kind != BufferKind::kAlias || Covers(buffer.alias, buffer),
        "it is no alias of its source");
  }

  absl::Status CheckPorts() const {
    for (const auto* ids : {&program_.inputs, &program_.outputs}) {
      for (const BufferId id : *ids)
        ABSL_RETURN_IF_ERROR(Require(IsOfKind(id, BufferKind::kHost),
                                     "an input or output is not on the host"));
    }
    auto lasts = [&](BufferId id) {
      return HasMemory(id) && (program_.buffers[id].is_resident() ||
                               program_.buffers[id].off_tiles());
    };
    for (const BufferId id : program_.state)
      ABSL_RETURN_IF_ERROR(
          Require(lasts(id), "some state has no lasting memory"));
    for (const auto& [id, value] : program_.initial_values) {
      ABSL_RETURN_IF_ERROR(
          Require(lasts(id), "a constant has no lasting memory"));
      ABSL_RETURN_IF_ERROR(Require(
          program_.buffers[id].type == value.type() &&
              (value.shards() == 1 || value.shards() == program_.shards),
          "a constant is not of its buffer's type"));
    }
    return absl::OkStatus();
  }

  bool IsValid(const Compute& compute) const {
    auto is_operand = [&](BufferId id) { return IsOperand(id); };
    return !compute.outputs.empty() &&
           std::ranges::all_of(compute.inputs, is_operand) &&
           std::ranges::all_of(compute.outputs, is_operand);
  }

  bool IsValid(const Jump& jump) const {
    return jump.to >= 0 && jump.to <= std::ssize(program_.steps) &&
           (!jump.unless.valid() ||
            (IsOperand(jump.unless) && program_.buffers[jump.unless].type ==
                                           TensorType{DType::kBool, {}}));
  }

  bool IsValid(const Stream& stream, bool in_background) const {
    if (!Is(stream.slots, &Buffer::off_tiles) ||
        !Is(stream.window, &Buffer::off_tiles) ||
        stream.slots == stream.window ||
        program_.buffers[stream.slots].type.dtype !=
            program_.buffers[stream.window].type.dtype)
      return false;
    const int64_t elements = program_.buffers[stream.window].type.elements();
    const bool has_slices = !stream.slicings.empty();
    if (in_background && !has_slices)
      return !stream.index.valid() && elements > 0;
    if (!IsOperand(stream.index)) return false;
    const Buffer& index = program_.buffers[stream.index];
    const int64_t count = index.type.elements();
    return index.type.dtype == DType::kI64 &&
           index.layout.LargestBlock() == index.type.shape &&
           index.layout.block_count() == 1 &&
           (index.on_tiles() || count == 1) && elements > 0 &&
           (has_slices
                ? count == std::ssize(stream.slicings) && CutsSlices(stream)
                : elements % count == 0);
  }

  bool CutsSlices(const Stream& stream) const {
    constexpr size_t kMaxSlicings = 32;
    if (!depths_.contains(stream.source) || depths_[stream.source] == 0 ||
        stream.slicings.size() > kMaxSlicings)
      return false;
    const TensorType& whole = program_.sources[stream.source].type;
    const TensorType& window = program_.buffers[stream.window].type;
    const absl::StatusOr<Dims> shape =
        SlicedShape(stream.slicings, whole.shape);
    return shape.ok() && window == TensorType{whole.dtype, *shape} &&
           std::ranges::all_of(
               program_.BuffersOf(stream.source), [&](BufferId id) {
                 return id != stream.window && Is(id, &Buffer::off_tiles);
               });
  }

  // Each slot starts at a whole byte.
  bool IsValid(const Pick& pick) const {
    if (!IsOperand(pick.index) ||
        program_.buffers[pick.index].type != TensorType{DType::kI64, {}} ||
        !IsOfKind(pick.window, BufferKind::kRemote) || pick.candidates.empty())
      return false;
    const TensorType& slot = program_.buffers[pick.window].type;
    return std::ranges::all_of(pick.candidates, [&](BufferId id) {
      if (!IsOfKind(id, BufferKind::kRemote)) return false;
      const TensorType& type = program_.buffers[id].type;
      return type == program_.buffers[pick.candidates[0]].type &&
             type.dtype == slot.dtype && slot.elements() > 0 &&
             type.elements() % slot.elements() == 0 &&
             (type.elements() == slot.elements() ||
              slot.elements() * PackedBits(slot.dtype) % 8 == 0);
    });
  }

  bool IsValid(const LinkUse& link) const {
    const bool sends = IsOfKind(link.sent, BufferKind::kLink);
    const bool receives = IsOfKind(link.received, BufferKind::kLink);
    if (sends != link.sent.valid() || receives != link.received.valid())
      return false;
    if (!sends || !receives) return sends || receives;
    const TensorType& sent = program_.buffers[link.sent].type;
    TensorType received = program_.buffers[link.received].type;
    if (received.rank() == 0 || received.elements() == 0 || link.stride < 1 ||
        link.stride > kMaxChips / received.shape[0])
      return false;
    if (sent == received) return true;
    received.shape[0] = 1;
    return sent == received;
  }

  // It moves data between the tiles and one place off them, or among tiles that
  // can compute meanwhile, and does no more.
  bool MayRunInBackground(const Step& step) const {
    if (step.compute || step.jump || step.awaits || step.loads_code ||
        step.exchanges.empty())
      return false;
    absl::flat_hash_set<BufferKind> places;
    for (const BufferId id : program_.BuffersOf(step)) {
      const Buffer& buffer = program_.buffers[id];
      if (step.stream && id == step.stream->index) continue;
      if (buffer.off_tiles()) {
        places.insert(buffer.kind);
      } else if (buffer.layout.first_tile == 0 && !target_.has_dma()) {
        return false;
      }
    }
    if (places.empty())
      return !step.link && !step.stream &&
             MachineModel(target_).OverlapsExchange();
    return places.size() == 1 &&
           places.contains(BufferKind::kLink) == step.link.has_value();
  }

  absl::Status CheckWaits() const {
    const std::vector<int64_t> blocks = FindBasicBlocks(program_);
    std::vector<int> waits(program_.steps.size());
    for (int64_t at = 0; at < std::ssize(waits); ++at) {
      const std::optional<int64_t>& awaited = program_.steps[at].awaits;
      if (!awaited) continue;
      if (std::ranges::upper_bound(blocks, at) !=
          std::ranges::upper_bound(blocks, *awaited))
        return Invalid("step ", at, " awaits one outside its basic block");
      ++waits[*awaited];
    }
    for (size_t at = 0; at < waits.size(); ++at) {
      if (waits[at] != (program_.steps[at].in_background ? 1 : 0))
        return Invalid("step ", at, " is awaited ", waits[at], " times");
    }
    return absl::OkStatus();
  }

  // Whatever step runs, its code must be the code that was loaded last.
  absl::Status CheckParts() const {
    const std::vector<Step>& steps = program_.steps;
    std::vector<int64_t> parts;
    for (const Step& step : steps)
      parts.push_back((parts.empty() ? 0 : parts.back()) +
                      (step.loads_code ? 1 : 0));
    if (parts.empty() || parts.back() == 0) return absl::OkStatus();
    if (!steps[0].loads_code) return Invalid("the first step has no code");
    for (size_t at = 0; at < steps.size(); ++at) {
      const std::optional<Jump>& jump = steps[at].jump;
      if (jump && jump->to < std::ssize(steps) &&
          parts[jump->to] != parts[at] && !steps[jump->to].loads_code)
        return Invalid("step ", at, " jumps to code that is not loaded");
    }
    return absl::OkStatus();
  }

  absl::Status CheckStep(const Step& step) {
    ABSL_RETURN_IF_ERROR(
        Require(program_.layers.contains(step.layer) && step.assumed_runs >= 0,
                "it has no layer, or no count"));
    for (const auto& [from, to] : step.exchanges) {
      ABSL_RETURN_IF_ERROR(
          Require(HasMemory(to) && Covers(from, program_.buffers[to]),
                  "an exchange can't fill its buffer"));
    }
    ABSL_RETURN_IF_ERROR(Require(!step.compute || IsValid(*step.compute),
                                 "its vertex has an operand off the tiles"));
    ABSL_RETURN_IF_ERROR(
        Require(!step.jump || IsValid(*step.jump), "its jump is not valid"));
    ABSL_RETURN_IF_ERROR(
        Require(!step.stream || IsValid(*step.stream, step.in_background),
                "its stream is not valid"));
    ABSL_RETURN_IF_ERROR(
        Require(!step.link || IsValid(*step.link), "its link is not valid"));
    ABSL_RETURN_IF_ERROR(
        Require(!step.pick || (IsValid(*step.pick) && step.exchanges.empty() &&
                               !step.compute && !step.stream && !step.link),
                "its pick is not valid"));
    return Require(!step.in_background || MayRunInBackground(step),
                   "this target can't run it in the background");
  }

  // Holds the vertex against each combination of block shapes that it meets.
  absl::Status CheckBlocks(const Step& step) {
    if (!step.compute) return absl::OkStatus();
    const auto& [vertex, inputs, outputs] = *step.compute;
    std::vector<BufferId> operands = inputs;
    operands.insert(operands.end(), outputs.begin(), outputs.end());
    const TileMap& first = patterns_.MapOf(outputs[0]);
    absl::flat_hash_set<std::vector<int32_t>> seen;
    std::vector<int32_t> shapes(operands.size());
    for (int64_t tile = first.begin(); tile < first.end(); ++tile) {
      if (!first[tile].is_held()) continue;
      for (size_t i = 0; i < operands.size(); ++i) {
        const TileMap::Slot slot = patterns_.MapOf(operands[i])[tile];
        if (!slot.is_held())
          return Invalid("an operand is missing on tile ", tile);
        shapes[i] = slot.shape;
      }
      if (!seen.insert(shapes).second) continue;
      std::vector<TensorType> types(operands.size());
      for (size_t i = 0; i < operands.size(); ++i)
        types[i] = {program_.buffers[operands[i]].type.dtype,
                    patterns_.MapOf(operands[i]).shapes()[shapes[i]]};
      const absl::Span<const TensorType> all = types;
      ABSL_RETURN_IF_ERROR(CheckVertex(
          vertex, target_, all.first(inputs.size()), all.last(outputs.size())));
    }
    return absl::OkStatus();
  }

  const Program& program_;
  const Target& target_;
  // Of the sources so far. Zero for one that no exchange may read.
  IdVector<SourceId, int> depths_;
  Patterns patterns_;
};

}  // namespace

absl::StatusOr<Patterns> VerifyProgram(const Program& program,
                                       const Target& target, ThreadPool& pool) {
  return Verifier(program, target).Verify(pool);
}

}  // namespace tilewright
