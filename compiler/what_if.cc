#include "compiler/what_if.h"

#include <cmath>

#include "backend/grid.h"
#include "backend/machine/area.h"
#include "backend/machine/matrix_use.h"
#include "backend/timing/joint_profile.h"
#include "support/arithmetic.h"
#include "support/interrupt.h"

namespace tilewright {
namespace {

constexpr double kMore = 1.1;

struct Change {
  std::string field;
  double before = 0;
  double after = 0;
  Target target;
  bool needs_compile = false;
};

// A tenth more, or the least step above that.
int64_t More(int64_t count, int64_t step = 1) {
  return RoundUp(count + CeilDiv(count, 10), step);
}
int64_t Less(int64_t count) {
  return std::llround(static_cast<double>(count) / kMore);
}

class ChangeList {
 public:
  ChangeList(const Target& target, const Profile& profile) : now_(target) {
    AddRates(profile);
    AddTile();
    AddCapacities();
  }

  std::vector<Change> Take() && { return std::move(changes_); }

 private:
  // Gives the changed target, for figures that must follow.
  template <typename T>
  Target& Add(const std::string& field, T before, T after) {
    const std::string text =
        std::is_integral_v<T>
            ? absl::StrCat(after)
            : absl::StrFormat("%.17g", static_cast<double>(after));
    changes_.push_back({field, static_cast<double>(before),
                        static_cast<double>(after),
                        WithField(now_, field, text).value_or(now_)});
    return changes_.back().target;
  }

  void AddRate(const std::string& field, double rate) {
    Add(field, rate, rate * kMore);
  }

  void AddRates(const Profile& profile) {
    AddRate("clock_hz", now_.clock_hz());
    AddRate("host_bytes_per_second", now_.host_bytes_per_second());
    if (profile.busy().memory() > 0)
      AddRate("remote_bytes_per_second", now_.remote_bytes_per_second());
    if (profile.busy().chip_link() > 0)
      AddRate("link_bytes_per_second", now_.link_bytes_per_second());
    const int64_t width = now_.exchange_bytes_per_cycle();
    Add("exchange_bytes_per_cycle", width, More(width))
        .set_paired_exchange_bytes_per_cycle(
            now_.paired_exchange_bytes_per_cycle() * More(width) / width);
    Add("sync_cycles", now_.sync_cycles(), Less(now_.sync_cycles()));
    if (const int64_t cycles = now_.control().launch_cycles(); cycles > 0)
      Add("control.launch_cycles", cycles, Less(cycles));
    if (const double seconds = now_.control().token_seconds();
        seconds > 0 && profile.has_bound())
      Add("control.token_seconds", seconds, seconds / kMore);
  }

  void AddTile() {
    if (!now_.matrix_modes().empty()) {
      const MatrixMode& first = now_.matrix_modes(0);
      const int64_t rate = first.macs_per_cycle();
      // A stationary unit takes a whole number of cycles for a row.
      const int64_t cycles =
          CeilDiv(first.block_in() * first.block_out(), rate);
      const bool is_coarse = IsStationary(now_) && cycles > 1;
      const int64_t faster = std::max(
          More(rate),
          is_coarse ? CeilDiv(first.block_in() * first.block_out(), cycles - 1)
                    : 0);
      Target& target = Add("matrix_modes.macs_per_cycle", rate, faster);
      for (int i = 0; i < now_.matrix_modes_size(); ++i)
        target.mutable_matrix_modes(i)->set_macs_per_cycle(
            now_.matrix_modes(i).macs_per_cycle() * faster / rate);
    }
    if (const int64_t lanes = now_.vector().lanes(); lanes > 0) {
      Target::VectorUnit& unit =
          *Add("vector.lanes", lanes, More(lanes)).mutable_vector();
      if (unit.has_special_lanes())
        unit.set_special_lanes(More(unit.special_lanes()));
    } else {
      Add("vector_bytes", now_.vector_bytes(),
          More(now_.vector_bytes(), sizeof(float)));
    }
    Target& target = Add("load_bytes_per_cycle", now_.load_bytes_per_cycle(),
                         More(now_.load_bytes_per_cycle()));
    if (now_.matrix().has_operand_bytes_per_cycle())
      target.mutable_matrix()->set_operand_bytes_per_cycle(
          More(now_.matrix().operand_bytes_per_cycle()));
  }

  void AddCapacities() {
    Add("tile_bytes", now_.tile_bytes(), More(now_.tile_bytes(), 1024));
    changes_.back().needs_compile = true;
    // A grid grows by whole rows.
    const int64_t row = HasGrid(now_) ? TileColumns(now_) : 1;
    const int64_t tiles = More(now_.tiles(), row);
    Target& target = Add("tiles", now_.tiles(), tiles) = now_;
    target.set_tiles(tiles);
    if (HasGrid(now_)) target.mutable_network()->set_columns(row);
    changes_.back().needs_compile = true;
  }

  const Target& now_;
  std::vector<Change> changes_;
};

Package Retimed(Package package, const Target& target, ThreadPool& pool) {
  for (PipelineStage& stage : package.stages)
    stage.chip =
        std::make_shared<ChipProgram>(stage.chip->program, target, pool);
  return package;
}

}  // namespace

absl::StatusOr<WhatIfs> MeasureWhatIfs(
    const Package& package, ThreadPool& pool,
    absl::FunctionRef<absl::StatusOr<Package>(const Target&)> compile,
    absl::FunctionRef<Profile(const Package&)> measure) {
  WhatIfs all;
  const Target& now = package.target();
  const Profile before = measure(package);
  if (!before.fits() || before.seconds() == 0) return all;
  for (const Change& change : ChangeList(now, before).Take()) {
    ABSL_RETURN_IF_ERROR(CheckInterrupt());
    // A figure may be at its limit.
    if (!CheckTarget(change.target).ok() ||
        TargetText(change.target) == TargetText(now))
      continue;
    const absl::StatusOr<Package> other =
        change.needs_compile ? compile(change.target)
                             : Retimed(package, change.target, pool);
    if (absl::IsCancelled(other.status())) return other.status();
    if (!other.ok())
      continue;  // A pinned plan or a count of I/O tiles may not suit it.
    const Profile after = measure(*other);
    if (change.needs_compile && !after.fits()) continue;
    Profile::WhatIf& one = *all.Add();
    one.set_field(change.field);
    one.set_before(change.before);
    one.set_after(change.after);
    one.set_gain(after.runs_per_second() / before.runs_per_second() - 1);
    one.set_latency_gain(before.seconds() / after.seconds() - 1);
    one.set_area_mm2(AreaOf(change.target).total() - AreaOf(now).total());
    one.set_is_recompiled(change.needs_compile);
  }
  RankWhatIfs(all);
  return all;
}

}  // namespace tilewright
