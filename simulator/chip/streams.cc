#include "simulator/chip/streams.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "backend/program/copies.h"
#include "simulator/chip/packed_copy.h"

namespace tilewright {
namespace {

absl::StatusOr<int64_t> IndexAt(const std::byte* indices, int64_t i,
                                int64_t count) {
  int64_t index = 0;
  std::memcpy(&index, indices + i * sizeof(index), sizeof(index));
  if (index < -count || index >= count)
    return Invalid("index ", index, " is out of range for an axis of size ",
                   count);
  return (index + count) % count;
}

absl::Status MoveSlots(const Program& program, const Memory& memory,
                       const Stream& stream, const std::byte* indices,
                       bool inwards) {
  const int64_t count =
      stream.index.valid() ? program.buffers[stream.index].type.elements() : 1;
  const TensorType& type = program.buffers[stream.window].type;
  const int64_t size = type.elements() / count;
  const int64_t slots = program.buffers[stream.slots].type.elements() / size;
  const int64_t bits = PackedBits(type.dtype);
  for (int64_t i = 0; i < count; ++i) {
    ABSL_ASSIGN_OR_RETURN(const int64_t index, IndexAt(indices, i, slots));
    WritePlace from{memory.Host(stream.slots), index * size * bits};
    WritePlace to{memory.Host(stream.window), i * size * bits};
    if (!inwards) std::swap(from, to);
    PackedCopy({{size, 1, 1}}, bits, {from.start, from.bit}, to);
  }
  return absl::OkStatus();
}

// One slice, as the last source of a program that holds nothing else.
class SliceSource {
 public:
  SliceSource(const Program& program, SourceId whole)
      : last_(Take(program, whole)) {}

  // Gives false if the slice lies wholly outside.
  bool Cut(const Slicing& slicing, int64_t index) {
    const auto& [shape, axis, first, step, size, count] = slicing;
    const int64_t start = first + index * step;
    const int64_t begin = std::max<int64_t>(start, 0);
    const int64_t end = std::min(start + size, shape[axis]);
    if (begin >= end) return false;
    const Dims zeros(shape.size());
    Box box{zeros, shape};
    box.origin[axis] = begin;
    box.sizes[axis] = end - begin;
    op::Pad pad{zeros, zeros, zeros, {own_.sources[last_].type.dtype}};
    pad.low[axis] = begin - start;
    pad.high[axis] = start + size - end;
    Apply(op::Reshape{shape}, shape);
    Apply(SliceOf(box), box.sizes);
    box.sizes[axis] = size;
    Apply(pad, box.sizes);
    return true;
  }

  // Copies into a row-major block, from buffers of the real program.
  void ForEachCopy(CopySink emit) const {
    const Dims& shape = own_.sources[last_].type.shape;
    CopyFinder(own_).ForEachCopy(last_, Layout::Whole(shape),
                                 {Dims(shape.size()), shape}, [&](Copy copy) {
                                   if (copy.buffer.valid())
                                     copy.buffer = originals_[copy.buffer];
                                   emit(copy);
                                 });
  }

 private:
  SourceId Take(const Program& program, SourceId id) {
    if (const auto known = taken_.find(id); known != taken_.end())
      return known->second;
    Source source = program.sources[id];
    if (auto* buffer = std::get_if<BufferId>(&source.how)) {
      originals_.Add(*buffer);
      *buffer = own_.buffers.Add(program.buffers[*buffer]);
    }
    for (SourceId& operand : source.operands) operand = Take(program, operand);
    return taken_[id] = own_.sources.Add(std::move(source));
  }

  void Apply(View view, const Dims& shape) {
    last_ = own_.sources.Add(
        {{own_.sources[last_].type.dtype, shape}, std::move(view), {last_}});
  }

  Program own_{.tiles = 1};
  IdVector<BufferId, BufferId> originals_;
  absl::flat_hash_map<SourceId, SourceId> taken_;
  SourceId last_;
};

absl::Status MoveSlice(const Program& program, const Memory& memory,
                       const Stream& stream, const std::byte* indices,
                       bool inwards) {
  const TensorType& type = program.buffers[stream.window].type;
  std::byte* const window = memory.Host(stream.window);
  SliceSource slice(program, stream.source);
  for (int64_t i = 0; i < std::ssize(stream.slicings); ++i) {
    ABSL_ASSIGN_OR_RETURN(const int64_t index,
                          IndexAt(indices, i, stream.slicings[i].count));
    if (slice.Cut(stream.slicings[i], index)) continue;
    std::memset(window, 0, type.packed_bytes());
    return absl::OkStatus();
  }
  const int64_t bits = PackedBits(type.dtype);
  slice.ForEachCopy([&](const Copy& copy) {
    Nest nest = copy.nest;
    const WritePlace inside{window, copy.to * bits};
    if (!copy.buffer.valid()) {
      for (Loop& loop : nest) loop.from = 0;
      return PackedCopy(nest, bits,
                        {reinterpret_cast<const std::byte*>(&copy.fill->bits)},
                        inside);
    }
    const WritePlace outside{memory.Host(copy.buffer), copy.from * bits};
    if (inwards)
      return PackedCopy(nest, bits, {outside.start, outside.bit}, inside);
    for (Loop& loop : nest) std::swap(loop.from, loop.to);
    PackedCopy(nest, bits, {inside.start, inside.bit}, outside);
  });
  return absl::OkStatus();
}

}  // namespace

absl::Status PointWindow(const Program& program, Memory& memory,
                         const Pick& pick, const std::byte* index) {
  const TensorType& slot = program.buffers[pick.window].type;
  const int64_t each =
      program.buffers[pick.candidates[0]].type.elements() / slot.elements();
  ABSL_ASSIGN_OR_RETURN(const int64_t at,
                        IndexAt(index, 0, each * std::ssize(pick.candidates)));
  memory.Put(pick.window, memory.BlockOf(pick.candidates[at / each]),
             at % each * slot.packed_bytes());
  return absl::OkStatus();
}

absl::Status MoveWindow(const Program& program, const Memory& memory,
                        const Stream& stream, const std::byte* indices,
                        bool inwards) {
  return (stream.slicings.empty() ? MoveSlots : MoveSlice)(
      program, memory, stream, indices, inwards);
}

}  // namespace tilewright
