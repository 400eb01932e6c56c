#include "backend/machine/matrix_cycles.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "backend/target.h"
#include "support/arithmetic.h"

namespace tilewright {
namespace {

double Real(int64_t value) { return static_cast<double>(value); }

}  // namespace

MatrixTimer::MatrixTimer(const Target& target, const MatrixUse& use,
                         const Unpackings& unpack, DType partials,
                         int64_t merged_groups)
    : target_(target),
      mode_(*use.mode),
      passes_(use.passes),
      merged_groups_(merged_groups),
      is_stationary_(IsStationary(target)),
      fixed_cycles_(target.vertex_launch_cycles() + mode_.setup_cycles()),
      cycles_of_block_(target.matrix_setup_cycles()),
      weights_(unpack.weights && use.reads[1] ? unpack.weights->from
                                              : use.unpacked),
      partial_bytes_(BytesOf(partials)) {
  for (const size_t i : {0, 1}) {
    const std::optional<Unpacking>& how = unpack[i];
    const bool is_packed = how && use.reads[i];
    operand_bytes_[i] = BitsOf(is_packed ? how->from : use.unpacked) / 8.0;
    if (const auto format = is_packed ? how->block_format() : std::nullopt)
      operand_bytes_[i] +=
          1 / Real(IsMx(*format) ? kMxGroup : kBlockFloatGroup);
  }
  if (target.matrix().kind() != "systolic") return;
  // A row takes this long to cross the array, and its sums to come down it.
  (target.matrix().buffers_weights() ? fixed_cycles_ : cycles_of_block_) +=
      mode_.block_in() + mode_.block_out();
}

int64_t MatrixTimer::CountBlocks(const ConvWork& work) const {
  const auto rows_in_block = static_cast<int64_t>(std::bit_floor<uint64_t>(
      std::clamp<int64_t>(mode_.block_in() / (work.in * merged_groups_), 1,
                          target_.matrix_max_kernel_rows())));
  return CeilDiv(work.groups, merged_groups_) *
         CeilDiv(work.kernel_rows, rows_in_block) * work.kernel_rest *
         CeilDiv(work.in, mode_.block_in()) *
         CeilDiv(work.out, mode_.block_out());
}

int64_t MatrixTimer::StationaryCycles(const ConvWork& work) const {
  const int64_t workers = target_.workers();
  const int64_t block = mode_.block_in() * mode_.block_out();
  // A worker's share of the rows may also start within a run.
  const int64_t further_runs = std::min(CeilDiv(work.runs - 1, workers),
                                        CeilDiv(work.rows, workers) - 1);
  const int64_t each =
      CeilDiv(PackedBytes(weights_, block), target_.load_bytes_per_cycle()) +
      cycles_of_block_ +
      workers * (target_.matrix_setup_instructions() +
                 further_runs * target_.matrix_run_instructions() +
                 CeilDiv(work.rows, workers) *
                     CeilDiv(block * passes_, mode_.macs_per_cycle()));
  return CountBlocks(work) * each;
}

// The operands flow in and the sums out while the unit multiplies, so the
// slowest of these sets the pace.
double MatrixTimer::FlowingCycles(const ConvWork& work) const {
  const Target::MatrixUnit& unit = target_.matrix();
  const double rate =
      Real(unit.has_operand_bytes_per_cycle() ? unit.operand_bytes_per_cycle()
                                              : target_.load_bytes_per_cycle());
  const double rows = Real(RoundUp(work.rows, unit.rows()));
  const double in = Real(mode_.block_in());
  const double block = in * Real(mode_.block_out());
  const double multiplying =
      rows * block * Real(passes_) / Real(mode_.macs_per_cycle());
  const double loading = block * operand_bytes_[1] / rate;
  const double streaming =
      std::max(multiplying, rows * in * operand_bytes_[0] / rate);
  const double each = Real(cycles_of_block_) +
                      (unit.buffers_weights() ? std::max(streaming, loading)
                                              : streaming + loading);
  const double storing =
      Real(work.rows * work.groups * work.out * partial_bytes_) /
      Real(target_.load_bytes_per_cycle());
  return std::max(Real(CountBlocks(work)) * each, storing);
}

int64_t MatrixTimer::Cycles(const ConvWork& work) const {
  if (!target_.has_matrix()) return fixed_cycles_ + StationaryCycles(work);
  const double working =
      is_stationary_ ? Real(StationaryCycles(work)) : FlowingCycles(work);
  const double share =
      target_.matrix().efficiency() * target_.matrix().throttle();
  return fixed_cycles_ +
         std::llround(std::min(std::ceil(working / share), 0x1p60));
}

}  // namespace tilewright
