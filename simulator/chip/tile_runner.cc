#include "simulator/chip/tile_runner.h"

#include <algorithm>

namespace tilewright {
namespace {

using Keeping = Placement::Keeping;

bool SharesBytes(const Operand& operand) {
  return PackedBits(operand.dtype()) < 8;
}

// The offset of a block's lowest element, and how many places it then spans.
std::pair<int64_t, int64_t> SpanOf(const Geometry& block) {
  int64_t lowest = 0;
  int64_t count = 1;
  for (size_t axis = 0; axis < block.strides.size(); ++axis) {
    const int64_t reach = (block.type.shape[axis] - 1) * block.strides[axis];
    lowest += std::min<int64_t>(reach, 0);
    count += std::abs(reach);
  }
  return {lowest, count};
}

void Prefetch(const std::byte* first, int64_t bytes) {
  for (int64_t at = 0; at < bytes; at += kCacheLine)
    __builtin_prefetch(first + at);
}

}  // namespace

void TileRunner::Begin(const StepWork& work) {
  work_ = &work;
  bindings_.clear();
  operands_.resize(work.inputs.size() + work.outputs.size());
  auto is_narrow = [](const Access& access) {
    return std::ranges::any_of(
        access.sites->geometries,
        [](const Geometry& one) { return PackedBits(one.type.dtype) < 8; });
  };
  spreads_ = std::ranges::any_of(work.inputs, is_narrow) ||
             std::ranges::any_of(work.outputs, is_narrow);
  inboxes_.resize(std::max(inboxes_.size(), work.inflows.size()));
  auto room = [&](const Inflow& inflow) {
    return inflow.keeping == Keeping::kFleeting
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
  const Delivery& delivery = *inflow.delivery;
  // Sources are scattered and seldom in cache, so it asks for them early. A
  // block's last pieces ask for the next block's first.
  constexpr int64_t kAhead = 6;
  constexpr int64_t kMostBytes = 1024;
  for (const Delivery::Piece& piece : delivery.PiecesOf(block)) {
    if (&delivery.pieces.back() - &piece >= kAhead) {
      const Delivery::Piece& later = (&piece)[kAhead];
      Prefetch(inflow.SourceOf(later, memory_).byte(),
               std::min(kMostBytes, delivery.run_bytes[later.nest]));
    }
    const ReadPlace from = inflow.SourceOf(piece, memory_);
    const Nest& nest = delivery.nests[piece.nest];
    if (delivery.bits < 8) {
      CopySubBytes(nest, delivery.bits, from, {to, piece.to});
    } else {
      delivery.copiers[piece.nest](nest, delivery.bits / 8, from.byte(),
                                   to + piece.to / 8);
    }
  }
}

void TileRunner::FillMessage() const {
  for (const Inflow& inflow : work_->inflows) {
    if (inflow.is_sent) Fetch(inflow, 0, memory_.Host(inflow.to));
  }
}

void TileRunner::FillShared(const Inflow& inflow, int64_t block) const {
  Fetch(inflow, block,
        memory_.At(inflow.to, block * inflow.delivery->replicas));
}

void TileRunner::Receive(int64_t tile) {
  for (size_t i = 0; i < work_->inflows.size(); ++i) {
    const Inflow& inflow = work_->inflows[i];
    const TileMap::Slot held = (*inflow.map)[tile];
    if (!held.is_held() || inflow.is_sent || inflow.keeping == Keeping::kShared)
      continue;
    Inbox& inbox = inboxes_[i];
    if (inbox.slots == nullptr) {
      Fetch(inflow, held.block, memory_.At(inflow.to, held.instance));
      continue;
    }
    if (const Delivery::Piece* whole = inflow.delivery->WholeRun(held.block)) {
      inbox.latest = memory_.At(inflow.from[whole->buffer], whole->block) +
                     whole->from / 8;
      continue;
    }
    const int64_t slot = inflow.delivery->slot_of_block[held.block];
    std::byte* const staged = inbox.slots + slot * inflow.delivery->slot_bytes;
    inbox.latest = staged;
    if (std::exchange(inbox.blocks[slot], held.block) != held.block)
      Fetch(inflow, held.block, staged);
  }
}

absl::Status TileRunner::Compute(const Vertex& vertex, int64_t tile) {
  if (!work_->Computes(tile)) return absl::OkStatus();
  Foresee(vertex, tile);
  Operand* next = operands_.data();
  for (const Access& access : work_->inputs) {
    Operand& operand = *next++ = access.On(tile, memory_);
    if (access.inflow >= 0 && inboxes_[access.inflow].slots != nullptr)
      operand.data = inboxes_[access.inflow].latest;
  }
  for (const Access& access : work_->outputs)
    *next++ = access.On(tile, memory_);
  const Operands all = operands_;
  const VertexCall call{target_, all.first(work_->inputs.size()),
                        all.last(work_->outputs.size()), scratch_};
  scratch_.Reset();
  if (spreads_) return ComputeSpread(vertex, call);
  return Bound(vertex, call)(call);
}

void TileRunner::Foresee(const Vertex& vertex, int64_t tile) const {
  constexpr int64_t kSitesAhead = 8;
  for (const auto* accesses : {&work_->inputs, &work_->outputs}) {
    for (const Access& access : *accesses) {
      if (const auto slot = (*access.map)[tile + kSitesAhead]; slot.is_held())
        __builtin_prefetch(&access.sites->of_block[slot.block].position);
    }
  }
  if (!std::holds_alternative<vertex::Conv>(vertex) ||
      work_->inputs[1].inflow >= 0 || !work_->Computes(tile + 1))
    return;
  // Past this, the processor's own prefetcher has caught on.
  constexpr int64_t kMostBytes = 8192;
  const Operand weights = work_->inputs[1].On(tile + 1, memory_);
  Prefetch(weights.data,
           std::min(kMostBytes,
                    weights.elements() * PackedBits(weights.dtype()) / 8));
}

absl::Status TileRunner::ComputeSpread(const Vertex& vertex,
                                       const VertexCall& call) {
  const absl::InlinedVector<Operand, 8> packed(operands_.begin(),
                                               operands_.end());
  for (Operand& operand : operands_) {
    if (!SharesBytes(operand)) continue;
    const int64_t bits = PackedBits(operand.dtype());
    const auto [lowest, count] = SpanOf(*operand.geometry);
    std::byte* copy = scratch_.Bytes(count);
    SpreadToBytes({operand.data, operand.bit + lowest * bits}, bits, count,
                  copy);
    operand.data = copy - lowest;
  }
  ABSL_RETURN_IF_ERROR(Bound(vertex, call)(call));
  for (size_t i = call.inputs.size(); i < packed.size(); ++i) {
    const Operand& output = packed[i];
    if (!SharesBytes(output)) continue;
    const int64_t bits = PackedBits(output.dtype());
    const auto [lowest, count] = SpanOf(*output.geometry);
    PackFromBytes(operands_[i].data + lowest, bits, count,
                  {output.data, output.bit + lowest * bits});
  }
  return absl::OkStatus();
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
