#include "backend/timing/traffic.h"

#include <cmath>
#include <utility>

#include "backend/machine/machine_model.h"
#include "backend/program/copies.h"

namespace tilewright {
namespace {

class Counter {
 public:
  Counter(const Program& program, const Target& target)
      : program_(program),
        machine_(target),
        finder_(program),
        tiles_(program.all_tiles()),
        sent_bytes_(program.all_tiles()),
        receiving_(program.all_tiles() + 1, -1) {}

  Traffic Count(const Exchange& exchange, const Patterns& patterns) {
    const Buffer& buffer = program_.buffers[exchange.to];
    buffer.layout.ForEachBlock(
        [&](const Block& block) { AddBlock(exchange.from, buffer, block); });
    std::vector<int64_t> held_bytes(program_.all_tiles());
    for (const BufferId id : program_.BuffersOf(exchange.from)) {
      const TileMap& map = patterns.MapOf(id);
      map.ForEach([&](int64_t tile, TileMap::Slot slot) {
        held_bytes[tile] += map.BytesOf(slot);
      });
    }
    for (int64_t i = 0; i < program_.all_tiles(); ++i) {
      Traffic::Tile& tile = tiles_[i];
      // Blocks that overlap listen to one multicast, so no tile sends more than
      // it holds.
      if (sent_bytes_[i] <= held_bytes[i]) continue;
      tile.send = std::llround(static_cast<double>(tile.send) *
                               static_cast<double>(held_bytes[i]) /
                               static_cast<double>(sent_bytes_[i]));
    }
    auto takes_part = [](const Traffic::Tile& tile) { return tile.copies > 0; };
    const auto first = std::ranges::find_if(tiles_, takes_part);
    const auto end = std::find_if(tiles_.rbegin(), tiles_.rend(), takes_part);
    traffic_.first_tile = first - tiles_.begin();
    if (first != tiles_.end())
      traffic_.tiles = TileValues(std::vector(first, end.base()));
    return std::move(traffic_);
  }

 private:
  // A link's own time is the timeline's to count.
  void AddOffTiles(const Buffer& buffer, int64_t bytes) {
    if (buffer.kind == BufferKind::kHost) traffic_.host_bytes += bytes;
    if (buffer.kind == BufferKind::kRemote) traffic_.remote_bytes += bytes;
  }

  void AddBlock(SourceId source, const Buffer& buffer, const Block& block) {
    const Layout& layout = buffer.layout;
    const int64_t receivers =
        buffer.on_tiles() ? std::ssize(layout.replicas) : 0;
    for (int64_t r = 0; r < receivers; ++r)
      receiving_[layout.TileOf(block, r, program_.tiles)] = block.index;

    // The sums over the copies, for every receiver.
    int64_t alone = 0;
    int64_t paired = 0;
    int64_t local = 0;
    int64_t copies = 0;
    finder_.ForEachCopy(source, layout, block.box, [&](const Copy& copy) {
      const Runs runs(copy, buffer.type.dtype);
      ++copies;
      const bool from_outside =
          copy.buffer.valid() && !program_.buffers[copy.buffer].on_tiles();
      if (!copy.buffer.valid() || (!from_outside && receivers == 1 &&
                                   receiving_[copy.tile] == block.index)) {
        local += runs.Cycles(machine_, CopyPath::kLocal);
        return;
      }
      const int64_t cycles = runs.Cycles(machine_, CopyPath::kExchange);
      alone += cycles;
      paired += runs.Cycles(machine_, CopyPath::kPaired);
      if (from_outside) {
        AddOffTiles(program_.buffers[copy.buffer], runs.all_bytes);
        return;
      }
      // A multicast costs the sender no more, and it hears its own like the
      // others.
      traffic_.crosses_tiles = traffic_.crosses_tiles || receivers > 0;
      tiles_[copy.tile].send += cycles;
      ++tiles_[copy.tile].copies;
      sent_bytes_[copy.tile] += runs.all_bytes;
    });

    if (receivers == 0) AddOffTiles(buffer, buffer.BytesOf(block));
    for (int64_t r = 0; r < receivers; ++r) {
      const int64_t at = layout.TileOf(block, r, program_.tiles);
      Traffic::Tile& tile = tiles_[at];
      tile.receive += receiving_[at ^ 1] == block.index ? paired : alone;
      tile.local += local;
      tile.copies += copies;
    }
  }

  const Program& program_;
  const MachineModel machine_;
  CopyFinder finder_;
  Traffic traffic_;
  std::vector<Traffic::Tile> tiles_;
  std::vector<int64_t> sent_bytes_;
  // For each tile, the last block it received.
  std::vector<int64_t> receiving_;
};

}  // namespace

Runs::Runs(const Copy& copy, DType type) {
  for (const Loop& loop : absl::MakeSpan(copy.nest).first(copy.nest.size() - 1))
    count *= loop.count;
  const Loop row = copy.nest.back();
  const bool is_run = row.to == 1 && (row.from == 1 || !copy.buffer.valid());
  bytes = PackedBytes(type, is_run ? row.count : 1);
  all_bytes = PackedBytes(type, count * row.count);
  if (!is_run) count *= row.count;
}

std::vector<Traffic> TrafficOfPatterns(const Program& program,
                                       const Patterns& patterns,
                                       const Target& target, ThreadPool& pool) {
  std::vector<Traffic> traffic(patterns.first.size());
  pool.For(std::ssize(traffic), [&](int64_t i) {
    traffic[i] = Counter(program, target).Count(patterns.first[i], patterns);
  });
  return traffic;
}

}  // namespace tilewright
