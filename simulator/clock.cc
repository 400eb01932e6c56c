#include "simulator/clock.h"

#include <algorithm>
#include <cmath>

#include "absl/container/flat_hash_map.h"
#include "backend/copies.h"
#include "backend/cycle_model.h"
#include "backend/target.h"
#include "support/arithmetic.h"

namespace tilewright {
namespace {

// Each contiguous run takes whole cycles, so scattered elements move slowly.
struct Runs {
  Runs(const Copy& copy, int64_t width) : bytes(width) {
    for (const Loop& loop : copy.nest) count *= loop.count;
    const Loop row = copy.nest.back();
    if (row.to == 1 && (row.from == 1 || !copy.buffer.valid())) {
      count /= row.count;
      bytes *= row.count;
    }
  }
  int64_t Cycles(int64_t bytes_per_cycle) const {
    return count * CeilDiv(bytes, bytes_per_cycle);
  }

  int64_t count = 1;
  int64_t bytes;
};

class Traffic {
 public:
  Traffic(const Program& program, const Target& target,
          std::vector<int64_t>& code_bytes)
      : program_(program),
        target_(target),
        code_bytes_(code_bytes),
        finder_(program),
        tiles_(program.tiles),
        receiving_(program.tiles + 1, -1) {}

  void Add(const Exchange& exchange) {
    const Buffer& buffer = program_.buffers[exchange.to];
    for (int64_t i = 0; i < buffer.layout.block_count(); ++i) {
      AddBlock(exchange.from, buffer, buffer.layout.block(i));
    }
  }

  void Charge(StepCost& cost) const {
    for (const Tile& tile : tiles_) {
      cost.exchange = std::max(cost.exchange,
                               std::max(tile.send, tile.receive) + tile.local);
    }
    if (crosses_tiles_ || host_bytes_ > 0) cost.sync = target_.sync_cycles();
    cost.host = static_cast<int64_t>(
        std::ceil(static_cast<double>(host_bytes_) * target_.clock_hz() /
                  target_.host_bytes_per_second()));
    // The tiles move a stream's bytes while the link does, so only more counts.
    cost.exchange = std::max<int64_t>(0, cost.exchange - cost.host);
  }

 private:
  struct Tile {
    int64_t send = 0;
    int64_t receive = 0;
    int64_t local = 0;
  };

  void AddBlock(SourceId source, const Buffer& buffer, const Block& block) {
    const Layout& layout = buffer.layout;
    const int64_t receivers =
        buffer.on_tiles() ? std::ssize(layout.replicas) : 0;
    ++serial_;
    for (int64_t r = 0; r < receivers; ++r) {
      receiving_[layout.TileOf(block, r, program_.tiles)] = serial_;
    }

    // The sums over the copies, for every receiver.
    int64_t alone = 0;
    int64_t paired = 0;
    int64_t local = 0;
    int64_t copies = 0;
    finder_.ForEachCopy(source, layout, block.box, [&](const Copy& copy) {
      const Runs runs(copy, BytesOf(buffer.type.dtype));
      ++copies;
      if (!copy.buffer.valid()) {
        local += runs.Cycles(target_.load_bytes_per_cycle());
        return;
      }
      const bool from_host = !program_.buffers[copy.buffer].on_tiles();
      if (!from_host && receivers == 1 && receiving_[copy.tile] == serial_) {
        local += runs.Cycles(target_.load_bytes_per_cycle());
        return;
      }
      alone += runs.Cycles(target_.exchange_bytes_per_cycle());
      paired += runs.Cycles(target_.paired_exchange_bytes_per_cycle());
      if (from_host) {
        host_bytes_ += runs.count * runs.bytes;
        return;
      }
      // A multicast costs the sender no more, and it hears its own like the
      // others.
      crosses_tiles_ = true;
      tiles_[copy.tile].send += runs.Cycles(target_.exchange_bytes_per_cycle());
      code_bytes_[copy.tile] += target_.copy_code_bytes();
    });

    if (receivers == 0) host_bytes_ += buffer.BytesOf(block);
    for (int64_t r = 0; r < receivers; ++r) {
      const int64_t tile = layout.TileOf(block, r, program_.tiles);
      tiles_[tile].receive += receiving_[tile ^ 1] == serial_ ? paired : alone;
      tiles_[tile].local += local;
      code_bytes_[tile] += copies * target_.copy_code_bytes();
    }
  }

  const Program& program_;
  const Target& target_;
  std::vector<int64_t>& code_bytes_;
  CopyFinder finder_;
  std::vector<Tile> tiles_;
  // For each tile, the serial number of the last block that it received.
  std::vector<int64_t> receiving_;
  int64_t serial_ = 0;
  int64_t host_bytes_ = 0;
  bool crosses_tiles_ = false;
};

void TimeCompute(const Program& program, const Target& target,
                 const Compute& compute, StepCost& cost,
                 std::vector<int64_t>& code_bytes) {
  // A step has only a few distinct block shapes, so each is costed once.
  struct Shapes {
    std::vector<TensorType> distinct;
    std::vector<int> of_tile;  // -1 where the tile has no block.
  };
  auto shapes_of = [&](BufferId id) {
    const Buffer& buffer = program.buffers[id];
    Shapes shapes{{}, std::vector<int>(program.tiles, -1)};
    buffer.layout.ForEachInstance(
        program.tiles, [&](const Block& block, int64_t, int64_t tile) {
          const auto at = std::ranges::find(shapes.distinct, block.box.sizes,
                                            &TensorType::shape) -
                          shapes.distinct.begin();
          if (at == std::ssize(shapes.distinct))
            shapes.distinct.push_back({buffer.type.dtype, block.box.sizes});
          shapes.of_tile[tile] = static_cast<int>(at);
        });
    return shapes;
  };
  std::vector<Shapes> operands = {shapes_of(compute.outputs[0])};
  for (const BufferId id : compute.inputs) operands.push_back(shapes_of(id));

  absl::flat_hash_map<Dims, VertexCost> known;
  for (int64_t tile = 0; tile < program.tiles; ++tile) {
    if (operands[0].of_tile[tile] < 0) continue;
    Dims key;
    for (const Shapes& operand : operands) key.push_back(operand.of_tile[tile]);
    const auto [entry, is_new] = known.try_emplace(key);
    if (is_new) {
      std::vector<TensorType> types;
      for (size_t i = 0; i < key.size(); ++i)
        types.push_back(operands[i].distinct.at(key[i]));
      entry->second = CostOf(target, compute.vertex,
                             absl::MakeSpan(types).subspan(1), types[0]);
    }
    cost.compute = std::max(cost.compute, entry->second.cycles);
    cost.macs += entry->second.macs;
    cost.peak_cycles +=
        entry->second.peak_cycles / static_cast<double>(program.tiles);
    code_bytes[tile] += target.vertex_code_bytes();
  }
}

}  // namespace

StepCost TimeStep(const Program& program, const Target& target,
                  const Step& step, std::vector<int64_t>& code_bytes) {
  StepCost cost;
  if (!step.exchanges.empty()) {
    Traffic traffic(program, target, code_bytes);
    for (const Exchange& exchange : step.exchanges) traffic.Add(exchange);
    traffic.Charge(cost);
  }
  if (step.compute)
    TimeCompute(program, target, *step.compute, cost, code_bytes);
  // Every tile must learn the condition.
  if (step.jump && step.jump->unless.valid()) cost.sync += target.sync_cycles();
  return cost;
}

}  // namespace tilewright
