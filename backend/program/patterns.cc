#include "backend/program/patterns.h"

#include <tuple>
#include <utility>

#include "absl/container/flat_hash_map.h"

namespace tilewright {
namespace {

// Numbers keys as they first come.
template <typename Key>
class Numbering {
 public:
  int operator()(Key key) {
    return numbers_.try_emplace(std::move(key), numbers_.size()).first->second;
  }

 private:
  absl::flat_hash_map<Key, int> numbers_;
};

}  // namespace

Patterns FindPatterns(const Program& program, ThreadPool& pool) {
  Patterns patterns;
  Numbering<std::tuple<BufferKind, const TensorType&, const Layout&>> buffers;
  std::vector<const Buffer*> distinct;
  for (const Buffer& buffer : program.buffers) {
    const int number =
        buffers({buffer.off_tiles() ? buffer.kind : BufferKind::kActivation,
                 buffer.type, buffer.layout});
    patterns.of_buffer.Add(number);
    if (number == std::ssize(distinct)) distinct.push_back(&buffer);
  }
  patterns.maps.resize(distinct.size());
  pool.For(std::ssize(distinct), [&](int64_t i) {
    patterns.maps[i] = TileMap(*distinct[i], program.tiles);
  });
  // A source's pattern is itself, with patterns in place of its ids.
  Numbering<Source> sources;
  for (Source source : program.sources) {
    if (auto* buffer = std::get_if<BufferId>(&source.how))
      *buffer = BufferId(patterns.of_buffer[*buffer]);
    for (SourceId& operand : source.operands)
      operand = SourceId(patterns.of_source[operand]);
    patterns.of_source.Add(sources(std::move(source)));
  }
  Numbering<std::pair<int, int>> exchanges;
  for (const Step& step : program.steps) {
    std::vector<int>& numbers = patterns.of_step.emplace_back();
    for (const Exchange& exchange : step.exchanges) {
      numbers.push_back(exchanges({patterns.of_source[exchange.from],
                                   patterns.of_buffer[exchange.to]}));
      if (numbers.back() == std::ssize(patterns.first))
        patterns.first.push_back(exchange);
    }
  }
  return patterns;
}

std::vector<int64_t> DataExtents(const Program& program,
                                 const Patterns& patterns) {
  std::vector<int64_t> extents(program.all_tiles());
  for (int64_t i = 0; i < program.buffers.size(); ++i) {
    const Buffer& buffer = program.buffers[BufferId(i)];
    if (!buffer.on_tiles()) continue;
    const TileMap& map = patterns.MapOf(BufferId(i));
    map.ForEach([&](int64_t tile, TileMap::Slot slot) {
      extents[tile] = std::max(
          extents[tile], buffer.AddressOf(slot.instance) + map.BytesOf(slot));
    });
  }
  return extents;
}

}  // namespace tilewright
