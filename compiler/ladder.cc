#include "compiler/ladder.h"

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <utility>

namespace tilewright {
namespace {

constexpr double kRungsPerDoubling = 16;
constexpr int64_t kLeastRoom = 256;
// A share of the time that is worth another attempt.
constexpr double kMuch = 1.0 / 16;

// With the code in about four parts.
int64_t PeakInParts(const Outcome& outcome) {
  return outcome.peak - outcome.code * 3 / 4;
}

}  // namespace

int64_t RoomOf(int rung) {
  return std::llround(std::exp2(rung / kRungsPerDoubling));
}

int RungBelow(int64_t room) {
  return static_cast<int>(
      std::log2(static_cast<double>(std::max(room, kLeastRoom)) + 0.5) *
      kRungsPerDoubling);
}

const Outcome* Ladder::Find(int rung) const {
  const auto found = outcomes_.find(rung);
  return found == outcomes_.end() ? nullptr : &found->second;
}

int Ladder::BestRung() const {
  return std::ranges::min_element(outcomes_, {},
                                  [](const auto& one) {
                                    return std::pair(!one.second.fits,
                                                     one.second.period);
                                  })
      ->first;
}

// Where an attempt's peak would just fit, were it to follow the room.
int Ladder::RungToFit(int rung, int64_t peak) const {
  return RungBelow(std::max(
      RoomOf(rung) + tile_.bytes - peak - tile_.bytes / 128, RoomOf(rung) / 2));
}

std::optional<int> Ladder::Promising() const {
  const int rung = BestRung();
  if (!outcomes_.at(rung).fits) return Leaner();
  if (const std::optional<int> lower = WithWholeCode(rung)) return lower;
  return Roomier(rung);
}

// After misfits, for as long as less room gives a lower peak.
std::optional<int> Ladder::Leaner() const {
  const auto& [rung, lowest] = *outcomes_.begin();
  auto excess = [&](const Outcome& one) {
    return std::max<int64_t>(
        0, (tile_.loads_code ? PeakInParts(one) : one.peak) - tile_.bytes);
  };
  if (const auto above = std::next(outcomes_.begin());
      above != outcomes_.end() && !tile_.loads_code &&
      excess(lowest) > tile_.bytes / 16 &&
      excess(above->second) - excess(lowest) < excess(lowest) / 4)
    return std::nullopt;
  const int next =
      std::min(rung - 1, RungToFit(rung, tile_.bytes + excess(lowest))) -
      static_cast<int>(size() - 1);
  // Plans that have next to no room take many steps, whose code undoes the
  // gain.
  if (RoomOf(next) < kLeastRoom ||
      RoomOf(next) < lowest.stuck_at - lowest.stuck_at / 8)
    return std::nullopt;
  return next;
}

std::optional<int> Ladder::Roomier(int rung) const {
  const Outcome& best = outcomes_.at(rung);
  if (best.added_share - best.loading_share <= kMuch) return std::nullopt;
  int higher =
      RungToFit(rung, best.loading_share > 0 ? PeakInParts(best) : best.peak);
  if (const auto above = outcomes_.upper_bound(rung);
      above != outcomes_.end() && higher >= above->first)
    higher = (rung + above->first) / 2;
  return higher > rung ? std::optional(higher) : std::nullopt;
}

std::optional<int> Ladder::WithWholeCode(int rung) const {
  const Outcome& best = outcomes_.at(rung);
  const auto& [low, lowest] = *outcomes_.begin();
  const bool may_gain = best.loading_share > kMuch / 4 &&
                        lowest.peak > tile_.bytes && lowest.peak <= best.peak &&
                        lowest.code < tile_.bytes * 2 / 3;
  const int lower = std::min(low - 1, RungToFit(low, lowest.peak));
  return may_gain && RoomOf(lower) >= kLeastRoom ? std::optional(lower)
                                                 : std::nullopt;
}

std::optional<int> Ladder::Neighbour(double period, int patience) const {
  const int rung = BestRung();
  const Outcome& best = outcomes_.at(rung);
  const int64_t data = best.peak - best.code - tile_.resident_code;
  // More room than this changes nothing.
  const int top = std::min(RungBelow(data + data / 2),
                           RungBelow(tile_.bytes - tile_.resident_code) + 4);
  std::optional<int> nearest;
  for (const int direction : {1, -1}) {
    int at = direction > 0 ? rung + 1 : std::min(rung - 1, top);
    for (int worse = 0;
         worse < patience && at <= top && RoomOf(at) >= kLeastRoom;
         at += direction) {
      const Outcome* known = Find(at);
      if (known == nullptr) {
        if (!nearest || std::abs(at - rung) < std::abs(*nearest - rung))
          nearest = at;
        break;
      }
      // A near miss says little about the next rung.
      const bool is_far =
          !known->fits &&
          (direction > 0 || known->peak > tile_.bytes + tile_.bytes / 8);
      worse = known->period > period || is_far ? worse + 1 : 0;
    }
  }
  return nearest;
}

}  // namespace tilewright
