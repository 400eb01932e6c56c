#include "simulator/chip/host_access.h"

#include <algorithm>
#include <utility>

#include "simulator/chip/strided_copy.h"

namespace tilewright {
namespace {

// Calls visit(nest, offset, block) for each block. The nest runs to the block
// from a row-major tensor, in which the block starts `offset` bytes in.
template <typename Visitor>
void ForEachBlock(const Program& program, const Memory& memory, BufferId id,
                  Visitor visit) {
  const Buffer& buffer = program.buffers[id];
  const Layout& layout = buffer.layout;
  const Dims from = RowMajorStrides(buffer.type.shape);
  layout.ForEachInstance(
      program.tiles, [&](const Block& block, int64_t instance, int64_t tile) {
        const Dims to = layout.Strides(block.box.sizes);
        Nest nest;
        int64_t offset = 0;
        for (int axis = 0; axis < layout.rank(); ++axis) {
          nest.push_back({block.box.sizes[axis], from[axis], to[axis]});
          offset += block.box.origin[axis] * from[axis];
        }
        Simplify(nest);
        visit(nest, offset * BytesOf(buffer.type.dtype),
              memory.At(id, instance, tile));
      });
}

}  // namespace

void WriteBuffer(const Program& program, const Memory& memory, BufferId id,
                 const Tensor& value) {
  CHECK_EQ(value.type(), program.buffers[id].type);
  ForEachBlock(program, memory, id,
               [&](const Nest& nest, int64_t offset, std::byte* block) {
                 StridedCopy(nest, BytesOf(value.dtype()),
                             value.data() + offset, block);
               });
}

Tensor ReadBuffer(const Program& program, const Memory& memory, BufferId id) {
  Tensor value(program.buffers[id].type);
  ForEachBlock(program, memory, id,
               [&](Nest& nest, int64_t offset, const std::byte* block) {
                 for (Loop& loop : nest) std::swap(loop.from, loop.to);
                 StridedCopy(nest, BytesOf(value.dtype()), block,
                             value.mutable_data() + offset);
               });
  return value;
}

StateBackup::StateBackup(const Program& program, const Memory& memory) {
  for (const BufferId id : program.state) {
    const Buffer& buffer = program.buffers[id];
    buffer.layout.ForEachInstance(
        program.tiles, [&](const Block& block, int64_t instance, int64_t tile) {
          blocks_.emplace_back(memory.At(id, instance, tile),
                               buffer.BytesOf(block));
        });
  }
}

void StateBackup::Save() {
  saved_.clear();
  for (const absl::Span<std::byte> block : blocks_)
    saved_.insert(saved_.end(), block.begin(), block.end());
}

void StateBackup::Restore() const {
  const std::byte* next = saved_.data();
  for (const absl::Span<std::byte> block : blocks_) {
    std::copy_n(std::exchange(next, next + block.size()), block.size(),
                block.begin());
  }
}

}  // namespace tilewright
