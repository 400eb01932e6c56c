#include "backend/timing/routing.h"

#include <algorithm>
#include <map>

#include "backend/program/copies.h"
#include "backend/timing/traffic.h"

namespace tilewright {
namespace {

// The tiles first to last of a row, in `rows` rows from there down.
struct Rectangle {
  int64_t first = 0;
  int64_t last = 0;
  int64_t rows = 1;
};

// `tiles` must ascend.
std::vector<Rectangle> RectanglesOf(const std::vector<int64_t>& tiles,
                                    int64_t columns) {
  std::vector<Rectangle> rectangles;
  absl::flat_hash_map<int64_t, size_t> by_next_first;
  for (size_t i = 0; i < tiles.size(); ++i) {
    const int64_t first = tiles[i];
    while (i + 1 < tiles.size() && tiles[i + 1] == tiles[i] + 1 &&
           tiles[i + 1] % columns != 0)
      ++i;
    const auto above = by_next_first.extract(first);
    size_t index = above.empty() ? 0 : above.mapped();
    if (!above.empty() &&
        rectangles[index].last - rectangles[index].first == tiles[i] - first) {
      ++rectangles[index].rows;
    } else {
      index = rectangles.size();
      rectangles.push_back({first, tiles[i]});
    }
    by_next_first[first + columns] = index;
  }
  return rectangles;
}

class Router {
 public:
  Router(const Program& program, const Target& target, const Grid& grid)
      : program_(program),
        target_(target),
        machine_(target),
        grid_(grid),
        finder_(program),
        load_(target, grid) {}

  RoutedStep Route(const Step& step) && {
    for (const auto& [from, to] : step.exchanges) {
      const Buffer& buffer = program_.buffers[to];
      buffer.layout.ForEachBlock(
          [&](const Block& block) { AddBlock(from, buffer, block); });
    }
    AddReads();
    for (const auto& [tile, bytes] : writes_) {
      for (const Place channel : grid_.channels) {
        // Going along the column first keeps writes out of the channels' own.
        load_.Add(Unicast{{grid_.PlaceOf(tile)},
                          {channel, /*is_channel=*/true},
                          bytes / static_cast<double>(grid_.channels.size()),
                          /*count=*/1,
                          /*is_read=*/false,
                          /*plane=*/1});
      }
    }
    return {std::move(load_).Finish(), passes_on_};
  }

 private:
  void FindReceivers(const Buffer& buffer, const Block& block) {
    tiles_.clear();
    targets_.clear();
    if (!buffer.on_tiles()) return;
    for (int64_t i = 0; i < std::ssize(buffer.layout.replicas); ++i)
      tiles_.push_back(buffer.layout.TileOf(block, i, program_.tiles));
    if (tiles_.size() == 1 || !target_.network().has_multicast()) {
      for (const int64_t tile : tiles_)
        targets_.push_back({{}, grid_.PlaceOf(tile), grid_.PlaceOf(tile)});
      return;
    }
    std::ranges::sort(tiles_);
    for (const auto [first, last, rows] :
         RectanglesOf(tiles_, grid_.columns())) {
      targets_.push_back({{},
                          grid_.PlaceOf(first),
                          grid_.PlaceOf(last + (rows - 1) * grid_.columns()),
                          (last - first + 1) * rows});
    }
  }

  void Send(int64_t tile, double bytes) {
    const Place from = grid_.PlaceOf(tile);
    for (Multicast message : targets_) {
      message.from = from;
      message.bytes = bytes;
      if (message.receivers > 1) {
        load_.Add(message);
      } else if (grid_.RouterAt(message.first) != grid_.RouterAt(from)) {
        load_.Add(Unicast{{from}, {message.first}, bytes});
      }
    }
  }

  // The reader is at the corner from which the plane runs through the rest.
  void PassOn(double from_memory, double from_elsewhere) {
    const int plane = load_.PlaneOf(targets_[0].first, targets_[0].last);
    const int64_t reader = plane == 0 ? tiles_.front() : tiles_.back();
    if (from_memory > 0) reads_[reader] += from_memory;
    const bool is_alone = tiles_.size() == 1;
    load_.Occupy(grid_.PlaceOf(reader), is_alone ? 0 : plane,
                 from_elsewhere + (is_alone ? 0 : from_memory));
    if (is_alone) return;
    passes_on_ = true;
    Send(reader, from_memory + from_elsewhere);
  }

  void AddBlock(SourceId source, const Buffer& buffer, const Block& block) {
    FindReceivers(buffer, block);
    double from_memory = 0;
    double from_elsewhere = 0;
    finder_.ForEachCopy(
        source, buffer.layout, block.box, [&](const Copy& copy) {
          if (!copy.buffer.valid()) return;
          const auto bytes =
              static_cast<double>(Runs(copy, buffer.type.dtype)
                                      .Cycles(machine_, CopyPath::kExchange) *
                                  machine_.BytesPerCycle(CopyPath::kExchange));
          const Buffer& holder = program_.buffers[copy.buffer];
          if (!holder.on_tiles()) {
            (IsInDram(holder) ? from_memory : from_elsewhere) += bytes;
          } else if (buffer.on_tiles()) {
            Send(copy.tile, bytes);
          } else if (IsInDram(buffer)) {
            writes_[copy.tile] += bytes;
          } else {
            load_.Occupy(grid_.PlaceOf(copy.tile), 0, bytes);
          }
        });
    if (buffer.on_tiles() && from_memory + from_elsewhere > 0)
      PassOn(from_memory, from_elsewhere);
  }

  bool IsInDram(const Buffer& buffer) const {
    return buffer.kind == BufferKind::kRemote && target_.has_memory();
  }

  // Deals the readers' bytes out to the channels, both from the top row down.
  void AddReads() {
    std::vector<Place> channels = grid_.channels;
    std::ranges::sort(channels, {},
                      [&](Place place) { return grid_.RouterAt(place); });
    double all = 0;
    for (const auto& [tile, bytes] : reads_) all += bytes;
    const double share = all / static_cast<double>(channels.size());
    size_t channel = 0;
    double room = share;
    for (auto [tile, bytes] : reads_) {
      while (bytes > 0) {
        const bool is_last = channel + 1 == channels.size();
        const double part = is_last ? bytes : std::min(bytes, room);
        load_.Add(Unicast{{channels[channel], /*is_channel=*/true},
                          {grid_.PlaceOf(tile)},
                          part,
                          /*count=*/1,
                          /*is_read=*/true});
        bytes -= part;
        room -= part;
        if (room > 0 || is_last) continue;
        ++channel;
        room = share;
      }
    }
  }

  const Program& program_;
  const Target& target_;
  const MachineModel machine_;
  const Grid& grid_;
  CopyFinder finder_;
  NetworkLoad load_;
  // The receivers of the present block, and a message to each rectangle of
  // them.
  std::vector<int64_t> tiles_;
  std::vector<Multicast> targets_;
  // By tile, the bytes from and to DRAM.
  std::map<int64_t, double> reads_;
  std::map<int64_t, double> writes_;
  bool passes_on_ = false;
};

}  // namespace

RoutedStep RouteStep(const Program& program, const Step& step,
                     const Target& target, const Grid& grid) {
  return Router(program, target, grid).Route(step);
}

}  // namespace tilewright
