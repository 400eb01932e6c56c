// The attempts that one approach has made at fitting, by the room that each
// planned for, and which room to try next. Rooms are rungs of a fixed ladder,
// each 4.4% above the last.

#pragma once

#include <cstdint>
#include <map>
#include <optional>

namespace tilewright {

int64_t RoomOf(int rung);
// The highest rung that is no more than `room`.
int RungBelow(int64_t room);

// What is kept of an attempt. Bytes are those of the fullest tile.
struct Outcome {
  bool fits = false;
  double period = 0;  // The time from one run to the next.
  int64_t peak = 0;   // With all of the code at once.
  int64_t code = 0;   // Of that, what could be loaded in parts.
  // What the tensors take, if relief could not bring them down to their limit.
  int64_t stuck_at = 0;
  // Of the time: what the lack of memory costs, and of that, loading code.
  double added_share = 0;
  double loading_share = 0;
};

class Ladder {
 public:
  struct Tile {
    int64_t bytes = 0;
    int64_t resident_code = 0;
    bool loads_code = false;  // Whether code may come in parts.
  };
  explicit Ladder(Tile tile) : tile_(tile) {}

  void Add(int rung, const Outcome& outcome) { outcomes_[rung] = outcome; }
  const Outcome* Find(int rung) const;
  int64_t size() const { return std::ssize(outcomes_); }
  // The fastest that fits, or else any. The ladder must not be empty.
  const Outcome& best() const { return outcomes_.at(BestRung()); }

  // A rung that the peaks so far say will fit, or will be much faster.
  std::optional<int> Promising() const;
  // Programs of near rungs differ by more than their rooms explain. This goes
  // outwards from the best, until `patience` in a row take over `period`.
  std::optional<int> Neighbour(double period, int patience) const;

 private:
  int BestRung() const;
  int RungToFit(int rung, int64_t peak) const;
  std::optional<int> Leaner() const;
  std::optional<int> Roomier(int rung) const;
  std::optional<int> WithWholeCode(int rung) const;

  Tile tile_;
  std::map<int, Outcome> outcomes_;
};

}  // namespace tilewright
