#include "simulator/chip/host_access.h"

#include <algorithm>
#include <utility>

#include "simulator/chip/packed_copy.h"

namespace tilewright {
namespace {

// Calls visit(nest, offset, block) for each block. The nest runs to the block
// from a row-major tensor, in which the block starts `offset` bits in.
template <typename Visitor>
void ForEachBlock(const Program& program, const Memory& memory, BufferId id,
                  Visitor visit) {
  const Buffer& buffer = program.buffers[id];
  const Layout& layout = buffer.layout;
  if (buffer.type.elements() == 0) return;
  const Dims from = RowMajorStrides(buffer.type.shape);
  layout.ForEachInstance(
      program.tiles, [&](const Block& block, int64_t instance, int64_t) {
        const Dims to = layout.Strides(block.box.sizes);
        Nest nest;
        int64_t offset = 0;
        for (int axis = 0; axis < layout.rank(); ++axis) {
          nest.push_back({block.box.sizes[axis], from[axis], to[axis]});
          offset += block.box.origin[axis] * from[axis];
        }
        Simplify(nest);
        visit(nest, offset * PackedBits(buffer.type.dtype),
              memory.At(id, instance));
      });
}

}  // namespace

void WriteBuffer(const Program& program, const Memory& memory, BufferId id,
                 const Tensor& value) {
  CHECK_EQ(value.type(), program.buffers[id].type);
  const int64_t bits = PackedBits(value.dtype());
  std::vector<std::byte> packed(bits < 8 ? value.type().packed_bytes() : 0);
  if (bits < 8)
    PackFromBytes(value.data(), bits, value.elements(), {packed.data()});
  const std::byte* from = bits < 8 ? packed.data() : value.data();
  ForEachBlock(program, memory, id,
               [&](const Nest& nest, int64_t offset, std::byte* block) {
                 PackedCopy(nest, bits, {from, offset}, {block});
               });
}

Tensor ReadBuffer(const Program& program, const Memory& memory, BufferId id) {
  Tensor value(program.buffers[id].type);
  const int64_t bits = PackedBits(value.dtype());
  std::vector<std::byte> packed(bits < 8 ? value.type().packed_bytes() : 0);
  std::byte* to = bits < 8 ? packed.data() : value.mutable_data();
  ForEachBlock(program, memory, id,
               [&](Nest& nest, int64_t offset, const std::byte* block) {
                 for (Loop& loop : nest) std::swap(loop.from, loop.to);
                 PackedCopy(nest, bits, {block}, {to, offset});
               });
  if (bits < 8)
    SpreadToBytes({to}, bits, value.elements(), value.mutable_data());
  return value;
}

StateBackup::StateBackup(const Program& program, const Memory& memory) {
  for (const BufferId id : program.state) {
    const Buffer& buffer = program.buffers[id];
    buffer.layout.ForEachInstance(
        program.tiles, [&](const Block& block, int64_t instance, int64_t) {
          const auto bytes =
              absl::MakeSpan(memory.At(id, instance), buffer.BytesOf(block));
          blocks_.emplace_back(bytes, bytes_);
          bytes_ += bytes.size();
        });
  }
}

void StateBackup::Save(ThreadPool& pool) {
  saved_.resize(bytes_);
  pool.For(std::ssize(blocks_), [&](int64_t i) {
    std::ranges::copy(blocks_[i].first, saved_.data() + blocks_[i].second);
  });
}

void StateBackup::Restore() const {
  for (const auto& [block, offset] : blocks_)
    std::copy_n(saved_.data() + offset, block.size(), block.begin());
}

}  // namespace tilewright
