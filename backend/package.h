// What the compiler gives and a device loads: a tile program for each chip, and
// how those programs share the model's inputs and outputs. It holds no graph.

#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/types/span.h"
#include "backend/program/plan_record.h"
#include "backend/target.h"
#include "backend/timing/profiler.h"

namespace tilewright {

// One chip's tile program, with its timing and the compiler's notes for the
// report. It can't move, since the profiler points into it.
struct ChipProgram {
  ChipProgram(Program lowered, Target machine, ThreadPool& pool)
      : target(std::move(machine)),
        program(std::move(lowered)),
        profiler(program, target, pool) {}
  ChipProgram(const ChipProgram&) = delete;
  ChipProgram& operator=(const ChipProgram&) = delete;

  // `step_runs` says how often each step ran. Without it, this is an estimate.
  Profile ProfileOf(absl::Span<const int64_t> step_runs = {},
                    Seat seat = {}) const;

  const Target target;
  Program program;  // It has addresses, but may not fit: ask the profiler.
  Profiler profiler;

  std::vector<PlanRecord> plans;
  std::vector<std::string> warnings;
  std::vector<std::string> decisions;  // What was done to make it fit.
  // What an estimate takes for granted about loops and branches.
  std::vector<std::string> assumptions;

  // The rest is not stored in files. `room` is the bytes of each tile that
  // tensors and temporaries were planned for.
  int64_t room = 0;
  // For --dump-ir: texts from the lowering, by the ends of their files' names.
  std::map<std::string, std::string> dumps;
  bool from_cache = false;
  std::string cache_warning;
  std::vector<Profile::WhatIf>
      what_if;  // Of the package whose first chip this is.
};

// The part of a model that one chip runs.
struct PipelineStage {
  std::shared_ptr<ChipProgram> chip;
  // Where the program's inputs and outputs stand among the whole model's. Both
  // lists ascend, and begin with the state.
  std::vector<int64_t> inputs;
  std::vector<int64_t> outputs;
  std::string first_layer;
  bool recomputes = false;  // Whether it runs its forward pass twice.

  int64_t state() const { return std::ssize(chip->program.state); }
};

struct Package {
  std::vector<PipelineStage> stages;  // Each runs on `shards()` chips.
  int64_t batches = 1;
  int64_t micro_batches = 1;  // In a batch.
  // False where a micro-batch needs what a later stage makes of the one before,
  // so that the stages take turns.
  bool overlap = true;

  std::string sharing;  // As in the report. It is not stored in files.

  const Target& target() const { return stages[0].chip->target; }
  int64_t shards() const { return stages[0].chip->program.shards; }
  int64_t chips() const { return shards() * std::ssize(stages); }
};

}  // namespace tilewright
