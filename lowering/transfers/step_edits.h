// Collects steps to insert into a tile program, and then renumbers its jumps
// and waits.

#pragma once

#include <cstdint>
#include <vector>

#include "backend/program/program.h"

namespace tilewright {

class StepEdits {
 public:
  // Where a new step goes, beside an old one, in the order that they run.
  // Transfers start before any is awaited, so that their queues stay full.
  enum class Side : uint8_t { kStart, kBefore, kAfter };

  explicit StepEdits(Program& program)
      : program_(program), added_(program.steps.size()) {}

  // The new step runs as often as the old step `at`.
  void Insert(int64_t at, Side side, Step step);
  // Names a transfer in the background, for its start and its wait.
  int64_t NewTransfer() { return transfers_++; }
  void Start(int64_t at, Side side, Step step, int64_t transfer);
  void Await(int64_t at, Side side, LayerId layer, int64_t transfer);

  // Returns, for each old step and for the end, the first step that now stands
  // for it.
  std::vector<int64_t> Apply();

 private:
  struct Added {
    Side side;
    Step step;
    int64_t transfer = -1;  // The one that it starts.
  };

  Program& program_;
  std::vector<std::vector<Added>> added_;
  int64_t transfers_ = 0;
};

}  // namespace tilewright
