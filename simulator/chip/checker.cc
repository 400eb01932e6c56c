#include "simulator/chip/checker.h"

#include <algorithm>
#include <cstring>
#include <functional>

#include "absl/algorithm/container.h"
#include "support/text.h"

namespace tilewright {
namespace {

// A NaN in most float types, and -1 in the signed ones.
constexpr int kPoison = 0xff;

// Calls visit(offset, bytes) for the bytes of each contiguous run that a nest
// reads, which starts `first` bits in.
template <typename Visitor>
void ForEachRun(absl::Span<const Loop> nest, int64_t bits, int64_t first,
                Visitor visit) {
  const Loop row = nest.back();
  auto run = [&](int64_t from, int64_t count) {
    const int64_t begin = first + from * bits;
    visit(begin >> 3, ((begin & 7) + count * bits + 7) / 8);
  };
  ForEachRow(nest, 0, 0, [&](int64_t from, int64_t) {
    if (row.from == 1) return run(from, row.count);
    for (int64_t i = 0; i < row.count; ++i) run(from + i * row.from, 1);
  });
}

Nest NestOf(const Operand& operand) {
  return NestFrom(operand, operand.sizes(), operand.geometry->dense);
}

// Calls visit(first byte, bytes, tile) for each instance of a buffer.
template <typename Visitor>
void ForEachExtent(const Program& program, const Memory& memory, BufferId id,
                   Visitor visit) {
  const Buffer& buffer = program.buffers[id];
  buffer.layout.ForEachInstance(
      program.tiles, [&](const Block& block, int64_t instance, int64_t tile) {
        visit(memory.At(id, instance), buffer.BytesOf(block), tile);
      });
}

}  // namespace

Checker::Checker(const Program& program, const Memory& memory)
    : program_(program),
      memory_(memory),
      lifetimes_(FindLifetimes(program)),
      loops_(FindInnermostLoops(program)),
      is_live_(program.buffers.size()),
      shadow_(memory.tiles().size()) {
  std::memset(memory.tiles().data(), kPoison, memory.tiles().size());
}

absl::Status Checker::Load() {
  for (int64_t i = 0; i < program_.buffers.size(); ++i) {
    if (!program_.buffers[BufferId(i)].is_resident()) continue;
    ABSL_RETURN_IF_ERROR(Open(BufferId(i), State::kWritten));
  }
  return absl::OkStatus();
}

void Checker::Reset() {
  for (const BufferId id : std::exchange(live_, {})) Close(id);
  in_flight_.clear();
  for (int64_t at = 0; at < std::ssize(program_.steps); ++at) {
    const std::optional<int64_t>& awaited = program_.steps[at].awaits;
    if (awaited && *awaited > at && !program_.steps[*awaited].streams_slices())
      in_flight_.push_back(*awaited);
  }
}

void Checker::Enter(int64_t at) {
  std::erase_if(live_, [&](BufferId id) {
    if (!lifetimes_[id].Contains(at)) Close(id);
    return !is_live_[id];
  });
  std::erase_if(in_flight_, [&](int64_t started) {
    return started == program_.steps[at].awaits ||
           (program_.steps[started].streams_slices() &&
            !loops_[started].Contains(at));
  });
}

absl::Status Checker::Claim(int64_t at) {
  const Step& step = program_.steps[at];
  const std::vector<BufferId> used = program_.BuffersOf(step);
  const std::vector<BufferId> written = program_.WritesOf(step);
  for (const int64_t started : in_flight_) {
    const Step& transfer = program_.steps[started];
    auto trap = [&](BufferId id, std::string_view verb) {
      return absl::InternalError(
          absl::StrCat("step ", at, " ", verb, " ", Describe(id),
                       " before the wait for the transfer of step ", started));
    };
    // A later transfer queues behind this one, and an index is read at once.
    auto is_held = [&](BufferId id) {
      return !(step.in_background && program_.buffers[id].off_tiles()) &&
             !(transfer.stream && id == transfer.stream->index);
    };
    for (const BufferId id : program_.WritesOf(transfer)) {
      if (is_held(id) && absl::c_linear_search(used, id))
        return trap(id, "uses");
    }
    for (const BufferId id : program_.ReadsOf(transfer)) {
      if (is_held(id) && absl::c_linear_search(written, id))
        return trap(id, "overwrites");
    }
  }
  if (!step.in_background) return absl::OkStatus();
  in_flight_.push_back(at);
  return InContext(OpenBuffersOf(step), absl::StrCat("step ", at));
}

absl::Status Checker::OpenBuffersOf(const Step& step) {
  for (const BufferId id : program_.BuffersOf(step)) {
    if (!program_.buffers[id].on_tiles() || is_live_[id]) continue;
    live_.push_back(id);
    ABSL_RETURN_IF_ERROR(Open(id, State::kUnwritten));
  }
  return absl::OkStatus();
}

absl::Status Checker::Check(int64_t at, const StepWork& work) {
  const Step& step = program_.steps[at];
  ABSL_RETURN_IF_ERROR(OpenBuffersOf(step));
  for (const Inflow& inflow : work.inflows) {
    const Delivery& delivery = *inflow.delivery;
    for (const Delivery::Piece& piece : delivery.pieces) {
      ABSL_RETURN_IF_ERROR(Read(delivery.nests[piece.nest], delivery.bits,
                                inflow.SourceOf(piece, memory_)));
    }
  }
  for (int64_t tile = work.begin; tile < work.end; ++tile)
    ABSL_RETURN_IF_ERROR(CheckTile(step, work, tile));
  if (step.stream && step.stream->index.valid()) {
    ABSL_RETURN_IF_ERROR(
        Read({Loop()}, 8 * program_.buffers[step.stream->index].type.bytes(),
             {work.slot}));
  }
  if (step.pick) ABSL_RETURN_IF_ERROR(Read({Loop()}, 64, {work.slot}));
  return work.condition == nullptr ? absl::OkStatus()
                                   : Read({Loop()}, 8, {work.condition});
}

absl::Status Checker::CheckTile(const Step& step, const StepWork& work,
                                int64_t tile) {
  auto write = [&](absl::Span<const Loop> nest, int64_t bits, ReadPlace to) {
    State* shadow = ShadowOf(to.start);
    if (shadow == nullptr) return;
    ForEachRun(nest, bits, to.bit, [&](int64_t offset, int64_t bytes) {
      std::fill_n(shadow + offset, bytes, State::kWritten);
    });
  };
  for (const Inflow& inflow : work.inflows) {
    const TileMap::Slot held = (*inflow.map)[tile];
    if (!held.is_held()) continue;
    for (const Delivery::Piece& piece : inflow.delivery->PiecesOf(held.block)) {
      Nest nest = inflow.delivery->nests[piece.nest];
      for (Loop& loop : nest) loop.from = loop.to;
      write(nest, inflow.delivery->bits,
            {memory_.At(inflow.to, held.instance), piece.to});
    }
  }
  if (!work.Computes(tile)) return absl::OkStatus();
  for (const Access& access : work.inputs)
    ABSL_RETURN_IF_ERROR(Read(access.On(tile, memory_)));
  for (const Access& access : work.outputs) {
    const Operand output = access.On(tile, memory_);
    if (&access == work.outputs.data() && step.compute &&
        UpdatesOutput(step.compute->vertex))
      ABSL_RETURN_IF_ERROR(Read(output));
    write(NestOf(output), PackedBits(output.dtype()),
          {output.data, output.bit});
  }
  return absl::OkStatus();
}

// Null for the host's memory.
Checker::State* Checker::ShadowOf(const std::byte* byte) {
  const absl::Span<std::byte> tiles = memory_.tiles();
  if (std::less()(byte, tiles.begin()) || !std::less()(byte, tiles.end()))
    return nullptr;
  return &shadow_[byte - tiles.begin()];
}

absl::Status Checker::Open(BufferId id, State state) {
  absl::Status status;
  ForEachExtent(program_, memory_, id,
                [&](std::byte* start, int64_t bytes, int64_t tile) {
                  State* shadow = ShadowOf(start);
                  const int64_t dead =
                      std::find_if(shadow, shadow + bytes,
                                   [](State s) { return s != State::kDead; }) -
                      shadow;
                  if (dead < bytes && status.ok()) {
                    status = absl::InternalError(absl::StrCat(
                        "on tile ", tile, ", ", Describe(id),
                        " overlaps the live ", Describe(start + dead)));
                  }
                  std::fill_n(shadow, bytes, state);
                });
  is_live_[id] = true;
  return status;
}

void Checker::Close(BufferId id) {
  is_live_[id] = false;
  ForEachExtent(program_, memory_, id,
                [&](std::byte* start, int64_t bytes, int64_t) {
                  std::fill_n(ShadowOf(start), bytes, State::kDead);
                  std::memset(start, kPoison, bytes);
                });
}

absl::Status Checker::Read(absl::Span<const Loop> nest, int64_t bits,
                           ReadPlace from) {
  const State* shadow = ShadowOf(from.start);
  if (shadow == nullptr) return absl::OkStatus();
  const std::byte* bad = nullptr;
  ForEachRun(nest, bits, from.bit, [&](int64_t offset, int64_t bytes) {
    const State* end = shadow + offset + bytes;
    const State* found = std::find_if(
        shadow + offset, end, [](State s) { return s != State::kWritten; });
    if (found != end && bad == nullptr) bad = from.start + (found - shadow);
  });
  if (bad == nullptr) return absl::OkStatus();
  return absl::InternalError(absl::StrCat("on tile ", memory_.TileAt(bad),
                                          ", a read of unwritten bytes in ",
                                          Describe(bad)));
}

absl::Status Checker::Read(const Operand& operand) {
  return Read(NestOf(operand), PackedBits(operand.dtype()),
              {operand.data, operand.bit});
}

std::string Checker::Describe(const std::byte* byte) const {
  std::string found = "dead memory";
  for (int64_t i = 0; i < program_.buffers.size(); ++i) {
    if (!is_live_[BufferId(i)]) continue;
    ForEachExtent(program_, memory_, BufferId(i),
                  [&](std::byte* start, int64_t bytes, int64_t) {
                    if (start <= byte && byte < start + bytes)
                      found = Describe(BufferId(i));
                  });
  }
  return found;
}

std::string Checker::Describe(BufferId id) const {
  return absl::StrCat("buffer ", id, " of ",
                      Quoted(program_.layers[program_.buffers[id].layer].name));
}

}  // namespace tilewright
