// Plays the scripts of a package's chips against their resources, with no
// values. A resource serves its queue in order, and an activity starts when its
// resource is free and what it waits for is done.

#pragma once

#include <cstdint>
#include <vector>

#include "absl/types/span.h"
#include "backend/timing/link_plan.h"
#include "backend/timing/script.h"

namespace tilewright {

// One chip, ready to play.
struct Player {
  int64_t stage = 0;
  const Program* program = nullptr;
  const ProgramCost* cost = nullptr;
  Script script;
  std::vector<Message> messages;  // For each step that uses the links.
};

struct PlayOptions {
  int64_t runs = 1;  // Back to back.
  // A pipeline's long loops are cut short by this many trips.
  Batching skipped{0, 0};
  // Up to this many activities are noted.
  int64_t most_activities = 0;
};

struct Played {
  PathCycles critical_path;  // To the end of the last run.
  // For each player and each run, the cycle at which that run ends.
  std::vector<std::vector<double>> ends;
  // Only for a lone player: what each line that is not plain work adds to the
  // time of the tiles, by step. Waiting for a transfer counts under its cause.
  std::vector<PathCycles> spent;
  std::vector<Activity> activities;
};

// A lone player never waits for another stage.
Played Play(absl::Span<const Player> players, const Target& target,
            int64_t link_count, const PlayOptions& options);

}  // namespace tilewright
