#include "simulator/chip/tile_runner.h"

#include <algorithm>

#include "simulator/chip/strided_copy.h"

namespace tilewright {

void TileRunner::Begin(const StepWork& work) {
  work_ = &work;
  bindings_.clear();
  inboxes_.resize(std::max(inboxes_.size(), work.inflows.size()));
  auto room = [&](const Inflow& inflow) {
    return stages_ && inflow.is_fleeting
               ? inflow.delivery->slots * inflow.delivery->slot_bytes
               : 0;
  };
  size_t bytes = kCacheLine;
  for (const Inflow& inflow : work.inflows) bytes += room(inflow);
  if (staging_.size() < bytes) staging_ = std::vector<std::byte>(bytes);
  std::byte* next = staging_.data() +
                    -reinterpret_cast<uintptr_t>(staging_.data()) % kCacheLine;
  for (size_t i = 0; i < work.inflows.size(); ++i) {
    const int64_t own = room(work.inflows[i]);
    inboxes_[i].slots = own > 0 ? next : nullptr;
    inboxes_[i].blocks.assign(own > 0 ? work.inflows[i].delivery->slots : 0,
                              -1);
    next += own;
  }
}

void TileRunner::Fetch(const Inflow& inflow, int64_t block,
                       std::byte* to) const {
  // Each piece comes from another tile, which no cache would foresee.
  constexpr size_t kAhead = 4;
  const Delivery& delivery = *inflow.delivery;
  const absl::Span<const Delivery::Piece> pieces = delivery.PiecesOf(block);
  for (size_t i = 0; i < pieces.size() + kAhead; ++i) {
    if (i < pieces.size())
      __builtin_prefetch(inflow.SourceOf(pieces[i], memory_));
    if (i < kAhead) continue;
    const Delivery::Piece& piece = pieces[i - kAhead];
    StridedCopy(delivery.nests[piece.nest], delivery.width,
                inflow.SourceOf(piece, memory_), to + piece.to);
  }
}

void TileRunner::FillMessage() const {
  for (const Inflow& inflow : work_->inflows) {
    if (inflow.is_sent) Fetch(inflow, 0, memory_.Host(inflow.to));
  }
}

void TileRunner::Receive(int64_t tile) {
  for (size_t i = 0; i < work_->inflows.size(); ++i) {
    const Inflow& inflow = work_->inflows[i];
    const TileMap::Slot held = (*inflow.map)[tile];
    if (!held.is_held() || inflow.is_sent) continue;
    Inbox& inbox = inboxes_[i];
    if (inbox.slots == nullptr) {
      Fetch(inflow, held.block, memory_.At(inflow.to, held.instance, tile));
      continue;
    }
    const int64_t slot = inflow.delivery->slot_of_block[held.block];
    inbox.latest = inbox.slots + slot * inflow.delivery->slot_bytes;
    if (std::exchange(inbox.blocks[slot], held.block) != held.block)
      Fetch(inflow, held.block, inbox.latest);
  }
}

absl::Status TileRunner::Compute(const Vertex& vertex, int64_t tile) {
  if (!work_->Computes(tile)) return absl::OkStatus();
  operands_.clear();
  for (const Access& access : work_->inputs) {
    Operand& operand = operands_.emplace_back(access.On(tile, memory_));
    if (access.inflow >= 0 && inboxes_[access.inflow].slots != nullptr)
      operand.data = inboxes_[access.inflow].latest;
  }
  for (const Access& access : work_->outputs)
    operands_.push_back(access.On(tile, memory_));
  const Operands all = operands_;
  const VertexCall call{target_, all.first(work_->inputs.size()),
                        all.last(work_->outputs.size()), scratch_};
  scratch_.Reset();
  return Bound(vertex, call)(call);
}

const BoundVertex& TileRunner::Bound(const Vertex& vertex,
                                     const VertexCall& call) {
  for (const Binding& binding : bindings_) {
    if (std::ranges::equal(binding.geometries, operands_, {}, {},
                           &Operand::geometry))
      return binding.vertex;
  }
  Binding& added = bindings_.emplace_back();
  for (const Operand& operand : operands_)
    added.geometries.push_back(operand.geometry);
  return added.vertex = BindVertex(vertex, call);
}

}  // namespace tilewright
