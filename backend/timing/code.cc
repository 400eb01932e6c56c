#include "backend/timing/code.h"

#include <algorithm>
#include <set>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "backend/target.h"

namespace tilewright {
namespace {

// A jump from one part to another must land on the step that loads it.
void AddLandings(const Program& program, std::set<int64_t>& firsts) {
  const int64_t steps = std::ssize(program.steps);
  for (size_t before = 0;
       std::exchange(before, firsts.size()) != firsts.size();) {
    for (int64_t at = 0; at < steps; ++at) {
      const std::optional<Jump>& jump = program.steps[at].jump;
      if (jump && jump->to < steps &&
          firsts.upper_bound(at) != firsts.upper_bound(jump->to))
        firsts.insert(jump->to);
    }
  }
}

}  // namespace

// A further use of an exchange or a vertex only passes it addresses, in the
// room of one copy.
std::vector<int64_t> CodeSizes::Of(int64_t first, int64_t end) const {
  absl::flat_hash_map<int, int64_t> uses;
  absl::flat_hash_set<std::pair<Vertex, int>> vertices;
  // By the pattern of an output, the bytes on each of its tiles.
  absl::flat_hash_map<int, int64_t> computing;
  for (int64_t at = first; at < end; ++at) {
    for (const int pattern : patterns_.of_step[at]) ++uses[pattern];
    const std::optional<Compute>& compute = program_.steps[at].compute;
    if (!compute) continue;
    const int pattern = patterns_.of_buffer[compute->outputs[0]];
    computing[pattern] += vertices.emplace(compute->vertex, pattern).second
                              ? target_.vertex_code_bytes()
                              : target_.copy_code_bytes();
  }
  std::vector<int64_t> bytes(program_.all_tiles());
  for (const auto& [pattern, count] : uses) {
    traffic_[pattern].ForEachTile([&](int64_t at, const Traffic::Tile& tile) {
      bytes[at] += (tile.copies + count - 1) * target_.copy_code_bytes();
    });
  }
  for (const auto& [pattern, more] : computing)
    patterns_.maps[pattern].ForEach(
        [&](int64_t tile, TileMap::Slot) { bytes[tile] += more; });
  return bytes;
}

std::vector<int64_t> CodeSizes::Cut() const {
  std::vector<int64_t> room = DataExtents(program_, patterns_);
  for (int64_t& bytes : room)
    bytes = target_.tile_bytes() - target_.resident_code_bytes() - bytes;
  const int64_t steps = std::ssize(program_.steps);
  std::set<int64_t> firsts;
  for (int64_t first = 0; first < steps;) {
    firsts.insert(first);
    auto fits = [&](int64_t end) {
      return end <= steps &&
             std::ranges::equal(Of(first, end), room, std::less_equal());
    };
    int64_t end = first;
    int64_t stride = 1;
    for (; fits(end + stride); stride *= 2) end += stride;
    for (stride /= 2; stride > 0; stride /= 2)
      end += fits(end + stride) ? stride : 0;
    if (end == first) return {};
    // A loop that is cut loads its code in every trip.
    for (int64_t at = end; at < steps; ++at) {
      const std::optional<Jump>& jump = program_.steps[at].jump;
      if (jump && jump->to > first) end = std::min(end, jump->to);
    }
    first = end;
  }
  AddLandings(program_, firsts);
  return {firsts.begin(), firsts.end()};
}

}  // namespace tilewright
