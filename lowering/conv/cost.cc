#include "lowering/conv/cost.h"

#include <algorithm>
#include <cmath>
#include <ranges>

#include "lowering/layout/partition.h"
#include "lowering/ops/partials.h"
#include "lowering/placement.h"
#include "support/arithmetic.h"

namespace tilewright {

int64_t RunOf(const Mapping& tensor, const Permutation& order) {
  auto axes_of = [&](const Permutation& one) {
    Dims axes;
    for (const int64_t axis : std::views::reverse(one.sources())) {
      if (tensor.shape[axis] > 1) axes.push_back(axis);
    }
    return axes;
  };
  const Dims wanted = axes_of(tensor.order);
  const Dims found = axes_of(order);
  if (wanted == found) return kMaxElements;
  int64_t run = 1;
  for (size_t i = 0; wanted[i] == found[i]; ++i) run *= tensor.shape[found[i]];
  return run;
}

bool FinishesPieces(const MachineModel& machine, const ConvPlan& plan,
                    const ConvProblem& problem) {
  auto summed = [&](const Dims& splits) {
    return Product(DimSpan(splits).subspan(problem.in()));
  };
  return machine.OverlapsExchange() && summed(plan.parallel) == 1 &&
         summed(plan.serial) > 1 && Product(plan.serial) > summed(plan.serial);
}

ConvCostModel::ConvCostModel(const Target& target, const Restated& restated,
                             const ConvPlan& kind)
    : target_(target),
      machine_(target),
      restated_(restated),
      problem_(restated.problem),
      timer_(target, kind.method, problem_.types.input, problem_.types.partials,
             kind.merged_groups, problem_.unpack, PassesOf(kind, problem_)),
      finish_(problem_.Finish()),
      host_cycles_(HostOrderCycles()) {
  for (const Port port : kPorts) {
    dims_[port] = problem_.DimsOf(port);
    even_shares_[port] = Product(problem_.ShapeOf(port)) / target.tiles();
  }
}

ConvCostModel::Sizes ConvCostModel::Pieces(const ConvPlan& plan) const {
  Sizes part(problem_.sizes.begin(), problem_.sizes.end());
  for (int dim = 0; dim < problem_.dims(); ++dim) {
    if (plan.parallel[dim] == 1) continue;
    part[dim] = CeilDiv(part[dim], plan.grains[dim] * plan.parallel[dim]) *
                plan.grains[dim];
  }
  return part;
}

ConvWork ConvCostModel::WorkOf(const Sizes& piece) const {
  const ConvProblem& p = problem_;
  ConvWork work{piece[p.batch()], piece[p.group()], piece[p.in()],
                piece[p.out()]};
  for (int axis = 0; axis < p.axes(); ++axis) {
    work.rows *= piece[p.field(axis)];
    (axis == 0 ? work.kernel_rows : work.kernel_rest) *= piece[p.kernel(axis)];
  }
  work.runs = RunsOf(DimSpan(piece).first(p.group()),
                     work.kernel_rows * work.kernel_rest);
  if (p.unpack.input) work.inputs = ElementsOf(kInput, piece);
  return work;
}

int64_t ConvCostModel::ElementsOf(Port port, const Sizes& piece) const {
  const ConvProblem& p = problem_;
  int64_t elements = 1;
  for (const int64_t dim : dims_[port]) {
    const int axis = static_cast<int>(dim) - 1;
    elements *= port == kInput && axis >= 0 && axis < p.axes()
                    ? p.InputSpan(axis, piece[dim], piece[p.kernel(axis)])
                    : piece[dim];
  }
  return elements;
}

int64_t ConvCostModel::RunIn(Port port, const Sizes& piece) const {
  int64_t run = 1;
  for (const int64_t dim : std::views::reverse(dims_[port])) {
    run *= piece[dim];
    if (piece[dim] < problem_.sizes[dim]) break;
  }
  return run;
}

ConvCostModel::Feed ConvCostModel::FeedOf(const Mapping& tensor,
                                          const ConvPlan& plan,
                                          const Arrival& arrival) const {
  const Port port = tensor.port;
  const ConvProblem& p = problem_;
  Feed feed{.run = std::min(arrival.run, tensor.longest_run)};
  feed.tiles = Product(plan.parallel);
  bool is_leading = true;
  int64_t neighbours = 1;
  int64_t repeats = 1;  // Steps in a row that need the same block.
  int64_t steps = 1;
  for (const int64_t dim : plan.tile_order) {
    if (p.Repeats(port, dim)) {
      feed.replicas.count *= plan.parallel[dim];
    } else if (feed.replicas.count == 1) {
      feed.replicas.stride *= plan.parallel[dim];
    }
    is_leading =
        is_leading && (p.Repeats(port, dim) || plan.parallel[dim] == 1);
    if (is_leading) neighbours *= plan.parallel[dim];
  }
  for (int dim = p.dims() - 1; dim >= 0; --dim) {
    if (p.Repeats(port, dim) && repeats == steps) repeats *= plan.serial[dim];
    steps *= plan.serial[dim];
  }
  feed.is_paired = neighbours % 2 == 0;
  feed.share = 1 / static_cast<double>(steps == 1 ? p.sharers[port] : repeats);
  feed.is_near = p.resident[port] && feed.replicas.stride == 1;
  feed.at_home = p.resident[port] && feed.replicas.count == 1;
  bool has_halo = false;
  for (int axis = 0; port == kInput && axis < p.axes(); ++axis) {
    feed.at_home = feed.at_home && plan.parallel[p.kernel(axis)] == 1;
    has_halo =
        has_halo || (!p.zeros.empty() && p.zeros[axis] > 0) ||
        (plan.parallel[p.field(axis)] > 1 &&
         p.InputSpan(axis, 1, p.sizes[p.kernel(axis)]) > p.strides[axis]);
  }
  if (arrival.is_placed && !has_halo) feed.at_home = false;
  if (steps == 1 && !feed.at_home) feed.sent = arrival.block;
  feed.in_place = arrival.in_place || (feed.at_home && !has_halo);
  return feed;
}

int64_t ConvCostModel::Moving(Port port, int64_t elements, int64_t run,
                              CopyPath path) const {
  if (machine_.has_transposer())
    return machine_.RunCycles(problem_.OperandBytes(port, elements), path);
  const DType type = problem_.StoredType(port);
  const int64_t scales =
      problem_.OperandBytes(port, elements) - PackedBytes(type, elements);
  return CeilDiv(elements * machine_.RunCycles(PackedBytes(type, run), path),
                 run) +
         machine_.RunCycles(scales, path);
}

double ConvCostModel::GridCycles(
    const Feeds& feeds, const std::array<TileLoad<double>, 2>& loads) const {
  std::array<double, 2> cycles{};
  for (const Port port : kOperands) {
    const Feed& feed = feeds[port];
    if (loads[port].receive == 0) continue;
    const Supplier supplier = problem_.remote[port] ? Supplier::kMemory
                              : feed.is_near || feed.at_home
                                  ? Supplier::kNearTiles
                                  : Supplier::kOtherTiles;
    cycles[port] = FanoutCycles(target_, machine_, feed.replicas, supplier,
                                machine_.WithGaps(loads[port].receive),
                                machine_.WithGaps(loads[port].send));
    if (supplier != Supplier::kMemory || !target_.has_memory()) continue;
    // The plan's tiles lie in a patch, which about sqrt(tiles) links lead into.
    const double readers = static_cast<double>(feed.tiles) /
                           static_cast<double>(feed.replicas.count);
    cycles[port] =
        std::max(cycles[port], machine_.WithGaps(loads[port].receive) *
                                   readers / std::sqrt(feed.tiles));
  }
  return loads[kInput].local + loads[kWeights].local +
         (RunSideBySide(target_, machine_, feeds[kInput].replicas,
                        feeds[kWeights].replicas)
              ? std::ranges::max(cycles)
              : cycles[kInput] + cycles[kWeights]);
}

ConvCostModel::StepsCost ConvCostModel::OneStep(const Feeds& feeds,
                                                const Sizes& part,
                                                const Sizes& piece) const {
  const ConvProblem& p = problem_;
  std::array<TileLoad<double>, 2> loads;
  double syncs = 0;
  double latency = 0;  // The part of `streaming`.
  double streaming = 0;
  for (const Port port : kOperands) {
    const Feed& feed = feeds[port];
    if (feed.in_place) continue;
    TileLoad<double>& load = loads[port];
    const int64_t elements = ElementsOf(port, piece);
    // Padding is written locally, and so is the part that the tile holds.
    int64_t real = elements;
    int64_t own = feed.at_home ? elements : 0;
    for (int axis = 0; port == kInput && axis < p.axes(); ++axis) {
      const int64_t outputs = piece[p.field(axis)];
      const int64_t span = p.InputSpan(axis, outputs, piece[p.kernel(axis)]);
      const int64_t all =
          p.InputSpan(axis, p.sizes[p.field(axis)], p.sizes[p.kernel(axis)]);
      const int64_t filled = std::clamp<int64_t>(
          all - (p.zeros.empty() ? 0 : p.zeros[axis]), 1, span);
      real = real / span * filled;
      own = own / span *
            (span == all ? filled : std::min(span, outputs * p.strides[axis]));
    }
    own = std::min(own, real);
    int64_t run = std::min(RunIn(port, piece), feed.run);
    // Each tap shifts a run of positions, so most span two of the home's
    // blocks.
    if (port == kWeights && restated_.form.swap &&
        !restated_.form.expanded.empty())
      run = CeilDiv(run, 2);
    auto cycles = [&](int64_t count, CopyPath path) {
      return feed.share * static_cast<double>(Moving(port, count, run, path));
    };
    load.receive = cycles(
        real - own, feed.is_paired ? CopyPath::kPaired : CopyPath::kExchange);
    load.local = cycles(elements - real + own, CopyPath::kLocal);
    load.send = cycles(
        feed.sent > 0
            ? feed.sent
            : std::min(std::max(ElementsOf(port, part) / feed.replicas.count,
                                p.resident[port] ? kMinHomePiece : 0),
                       real - own),
        CopyPath::kExchange);
    if (p.remote[port]) {
      // Not every tile has the largest block.
      double share = feed.share;
      for (const int64_t dim : dims_[port]) {
        share *=
            static_cast<double>(p.sizes[dim]) / static_cast<double>(part[dim]);
      }
      latency += feed.share * static_cast<double>(machine_.RemoteLatency());
      if (machine_.has_grid() && feed.replicas.count > 1)
        syncs = std::max(syncs, feed.share);
      streaming += feed.share * static_cast<double>(machine_.RemoteLatency()) +
                   machine_.RemoteCycles(
                       share * static_cast<double>(p.OperandBytes(port, real)));
    } else if (real > own) {
      syncs = std::max(syncs, feed.share);
    }
  }
  const auto& [a, b] = loads;
  const double moving =
      machine_.has_grid()
          ? GridCycles(feeds, loads)
          : machine_.CyclesOf(TileLoad<double>{
                a.send + b.send, a.receive + b.receive, a.local + b.local});
  const auto computing = static_cast<double>(timer_.Cycles(WorkOf(piece)));
  return {
      syncs * static_cast<double>(machine_.ExchangeCycles()) +
          (syncs == 0 && streaming > 0
               ? static_cast<double>(machine_.SyncCycles())
               : 0) +
          std::max(moving + (target_.has_memory() ? latency : 0), streaming) +
          computing,
      std::max(syncs * static_cast<double>(machine_.SetupCycles()) +
                   std::max(moving, streaming - latency),
               computing)};
}

ConvCostModel::StepsCost ConvCostModel::SumSteps(const ConvPlan& plan,
                                                 const Feeds& feeds,
                                                 const Sizes& part,
                                                 Sizes& piece, int dim) const {
  while (dim < problem_.dims() && plan.serial[dim] == 1) ++dim;
  if (dim == problem_.dims()) return OneStep(feeds, part, piece);
  // The pieces differ by one grain.
  const int64_t grains = CeilDiv(part[dim], plan.grains[dim]);
  const int64_t large = grains % plan.serial[dim];
  StepsCost sum;
  for (const int64_t more : {0, 1}) {
    const int64_t count = more == 1 ? large : plan.serial[dim] - large;
    if (count == 0) continue;
    piece[dim] = (grains / plan.serial[dim] + more) * plan.grains[dim];
    const StepsCost each = SumSteps(plan, feeds, part, piece, dim + 1);
    sum.apart += static_cast<double>(count) * each.apart;
    sum.overlapped += static_cast<double>(count) * each.overlapped;
  }
  return sum;
}

double ConvCostModel::StepCycles(const ConvPlan& plan, const Feeds& feeds,
                                 const Sizes& part, Sizes& piece,
                                 double* hideable) const {
  if (!machine_.OverlapsExchange())
    return SumSteps(plan, feeds, part, piece, 0).apart;
  // Steps that keep an operand from the last one fetch less than the others.
  const auto steps = static_cast<double>(Product(plan.serial));
  Feeds fetching = feeds;
  Feeds keeping = feeds;
  double share = 1;
  for (const Port port : kOperands) {
    if (steps == 1 || feeds[port].share == 1) continue;
    share = std::exchange(fetching[port].share, 1);
    keeping[port].in_place = true;
  }
  const auto [apart, overlapped] = SumSteps(plan, fetching, part, piece, 0);
  // The first exchange or the last vertex has nothing to overlap with.
  const double exposed = (apart - overlapped) / steps;
  if (hideable != nullptr) *hideable = exposed;
  return exposed + share * overlapped +
         (share < 1
              ? (1 - share) * SumSteps(plan, keeping, part, piece, 0).overlapped
              : 0);
}

// The host holds tensors row by row. A form that wants another order has them
// cross in short runs, which costs what the host's link doesn't hide.
int64_t ConvCostModel::HostOrderCycles() const {
  int64_t cycles = 0;
  for (const Port port : kPorts) {
    const std::optional<Permutation>& order = problem_.host_orders[port];
    if (!order) continue;
    const Mapping& tensor = restated_.tensors[port];
    const int64_t run = RunOf(tensor, *order);
    if (run == kMaxElements) continue;
    const int64_t elements = Product(tensor.shape);
    const int64_t width = BytesOf(
        port == kOutput ? finish_.type() : problem_.StoredType(tensor.port));
    const int64_t each = machine_.WithGaps(machine_.RunsCycles(
        elements / run / target_.tiles(), run * width, CopyPath::kExchange));
    cycles += std::max<int64_t>(
        0, each - std::llround(machine_.HostCycles(
                      static_cast<double>(elements * width))));
  }
  return cycles;
}

ConvCost ConvCostModel::Of(const ConvPlan& plan,
                           const Arrivals& arrivals) const {
  const ConvProblem& p = problem_;
  const Sizes part = Pieces(plan);
  Sizes piece = part;
  Feeds feeds;
  for (const Port port : kOperands) {
    const Mapping& tensor = restated_.tensors[port];
    feeds[tensor.port] = FeedOf(tensor, plan, arrivals[port]);
  }
  ConvCost cost;
  double hideable = 0;
  double cycles = StepCycles(plan, feeds, part, piece, &hideable);
  cost.hideable_cycles = std::llround(hideable);
  int64_t rearranging = 0;
  for (const Port port : kOperands) {
    const Mapping& tensor = restated_.tensors[port];
    if (arrivals[port].run >= tensor.longest_run || machine_.has_transposer())
      continue;
    const int64_t share = Product(RefinedSizes(
        tensor.order.Apply(tensor.shape), target_.tiles(), kMinBlockElements));
    Feeds ordered = feeds;
    ordered[tensor.port] = FeedOf(tensor, plan, {.block = share});
    const double after = StepCycles(plan, ordered, part, piece);
    const int64_t extra =
        machine_.ExchangeCycles() +
        machine_.WithGaps(Moving(tensor.port,
                                 std::max(share, arrivals[port].block),
                                 arrivals[port].run, CopyPath::kExchange));
    if (after + static_cast<double>(extra) >= cycles) continue;
    cost.rearranges[port] = true;
    cost.bytes += p.OperandBytes(tensor.port, share);
    rearranging += extra;
    std::tie(cycles, feeds) = std::pair(after, ordered);
  }
  cost.cycles = std::llround(cycles) + rearranging;
  cost.host_cycles = host_cycles_;

  int64_t depth = 1;
  int64_t passes = 1;  // Over each output.
  int64_t steps = 1;
  for (int dim = 0; dim < p.dims(); ++dim) {
    steps *= plan.serial[dim];
    if (dim >= p.in()) depth *= plan.parallel[dim], passes *= plan.serial[dim];
    if (plan.serial[dim] == 1) continue;
    piece[dim] = CeilDiv(part[dim], plan.grains[dim] * plan.serial[dim]) *
                 plan.grains[dim];
  }
  const DType partial = depth > 1 ? p.types.sent() : p.types.partials;
  const int64_t outputs = ElementsOf(kOutput, part);
  const Combining combining =
      CombineCost(target_, partial, p.types.inter_tile_partials, depth,
                  Dims(part.begin(), part.begin() + p.in()));
  const int64_t results = combining.share;
  cost.cycles += combining.cycles;
  const bool has_partials = depth > 1 || passes > 1;
  if (depth == 1 && passes > 1)
    cost.cycles += LoopCycles(target_, Fn::kAdd, partial, 2 * outputs);
  const int64_t finishes = has_partials ? 1 : steps;
  if (has_partials) {
    cost.cycles += EpilogueCycles(target_, finish_, results);
    if (partial != p.types.partials)
      cost.cycles +=
          steps * timer_.FinishCycles(Expr::Identity(partial),
                                      CeilDiv(outputs * passes, steps));
  } else {
    cost.cycles +=
        steps * timer_.FinishCycles(finish_, CeilDiv(results, steps));
  }
  const int64_t rate = machine_.BytesPerCycle(CopyPath::kExchange);
  cost.cycles +=
      machine_.WithGaps(std::min(results, part[p.out()]) * p.bias_bytes / rate);
  if (!arrivals[kOutput].in_place && p.extra_bytes > 0) {
    const int64_t run = machine_.has_transposer()
                            ? results
                            : std::min(results, arrivals[kOutput].run);
    cost.cycles +=
        machine_.WithGaps(std::max(results, arrivals[kOutput].block) *
                          machine_.RunCycles(run * p.extra_bytes) / run);
    if (!has_partials && feeds[kInput].in_place && feeds[kWeights].in_place)
      cost.cycles += steps * machine_.ExchangeCycles();
  }
  auto crowding = [&](Port port, int64_t held, DType type) {
    const int64_t above =
        held - std::max(2 * even_shares_[port], kMinBlockElements);
    cost.later_cycles +=
        p.readers[port] * PackedBytes(type, std::max<int64_t>(0, above)) / rate;
  };
  crowding(kOutput, results, finish_.type());

  // The budget already allows for even shares of the result and the operands.
  const bool is_pipelined = IsPipelined(machine_, plan);
  const DType result = finish_.type();
  const int64_t in = piece[p.in()];
  int64_t fetched = ElementsOf(kInput, piece) / in *
                    timer_.UnpackedChannels(in) *
                    BytesOf(timer_.unpacked_type());
  for (const Port port : kOperands) {
    if (!feeds[port].in_place)
      fetched += (is_pipelined ? 2 : 1) *
                 p.OperandBytes(port, ElementsOf(port, piece));
    if (!p.resident[port]) continue;
    const int64_t held = ElementsOf(port, part) / feeds[port].replicas.count;
    cost.bytes += p.OperandBytes(port, held - even_shares_[port]);
    crowding(port, held, p.StoredType(port));
  }
  if (HoldsPartials(plan.method, p.types.partials,
                    has_partials ? partial : result))
    fetched += ElementsOf(kOutput, piece) * BytesOf(p.types.partials);
  cost.bytes -= even_shares_[kOutput] * BytesOf(result);
  const int64_t result_bytes = results * BytesOf(result);
  const int64_t extra_bytes = results / finishes * p.extra_bytes;
  const int64_t partial_bytes = has_partials ? outputs * BytesOf(partial) : 0;
  const int64_t at_the_end =
      result_bytes + (depth > 1 ? 2 * partial_bytes + extra_bytes : 0);
  cost.fixed_bytes = cost.bytes + at_the_end;
  if (FinishesPieces(machine_, plan, p)) {
    const int64_t pieces = steps / passes;
    cost.cycles += (pieces - 1) * LoopCycles(target_, Fn::kAdd, partial, 0);
    cost.bytes += fetched + ElementsOf(kOutput, piece) * BytesOf(partial) +
                  result_bytes + 2 * extra_bytes / pieces;
    return cost;
  }
  cost.bytes += has_partials
                    ? std::max({partial_bytes + fetched, at_the_end,
                                partial_bytes + result_bytes + extra_bytes})
                    : fetched + result_bytes + extra_bytes;
  return cost;
}

int64_t ConvCostModel::LeastBytesToCombine(const ConvPlan& plan) const {
  return 2 * ElementsOf(kOutput, Pieces(plan)) *
             BytesOf(problem_.types.sent()) -
         even_shares_[kOutput] * BytesOf(finish_.type());
}

int64_t ConvCostModel::LeastCycles(const ConvPlan& plan, int decided,
                                   int64_t tiles) const {
  const ConvProblem& p = problem_;
  const Sizes part = Pieces(plan);
  // Splitting never lessens the work, or the bytes that all tiles receive.
  const int64_t fixed = timer_.fixed_cycles();
  ConvWork work = WorkOf(part);
  work.inputs = work.rows * work.groups * work.in;
  // Splitting the rows further, or the taps down to one, can save runs.
  bool may_be_one_tap = true;
  for (int dim = p.kernel(0); dim < p.dims(); ++dim)
    may_be_one_tap = may_be_one_tap && (dim >= decided || part[dim] == 1);
  if (decided < p.group() ||
      (may_be_one_tap && work.kernel_rows * work.kernel_rest <= tiles))
    work.runs = 1;
  const int64_t computing = fixed + (timer_.Cycles(work) - fixed) / tiles;
  int64_t cycles = computing;
  int64_t bytes = 0;
  for (const Port port : kOperands) {
    bool moves = !p.resident[port];
    for (int dim = 0; dim < decided; ++dim)
      moves = moves || (p.Repeats(port, dim) && plan.parallel[dim] > 1);
    int64_t elements = moves ? 1 : 0;
    for (const int64_t dim : dims_[port]) elements *= part[dim];
    bytes += p.OperandBytes(port, elements) / (tiles * p.sharers[port]);
  }
  const bool overlaps = machine_.OverlapsExchange();
  // On a grid, a second plane may carry one of the operands.
  const int64_t moving =
      bytes / machine_.MostBytesPerCycle() / (machine_.has_grid() ? 2 : 1);
  cycles = overlaps ? std::max(cycles, moving) : cycles + moving;
  for (const Port port : kOperands) {
    // A stream hides the exchange, but not the compute.
    if (!p.remote[port]) continue;
    int64_t elements = 1;
    for (const int64_t dim : dims_[port]) elements *= p.sizes[dim];
    for (const int64_t zeros : p.zeros)
      elements = port == kInput && zeros > 0 ? 0 : elements;
    cycles = std::max(
        cycles, (overlaps ? 0 : computing) +
                    static_cast<int64_t>(machine_.RemoteCycles(
                        static_cast<double>(p.OperandBytes(port, elements)) /
                        static_cast<double>(p.sharers[port]))));
  }
  if (decided > p.in() && plan.parallel[p.in()] > 1) {
    cycles += machine_.ExchangeCycles(ElementsOf(kOutput, part) *
                                      BytesOf(p.types.sent())) +
              target_.vertex_launch_cycles();
  }
  return cycles;
}

}  // namespace tilewright
