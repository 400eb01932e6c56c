#include "lowering/conv/conv_lowering.h"

#include <algorithm>
#include <optional>
#include <tuple>
#include <utility>

#include "backend/machine/matrix_use.h"
#include "lowering/conv/cost.h"
#include "lowering/conv/plan_layouts.h"
#include "lowering/conv/plan_text.h"
#include "lowering/conv/step_queue.h"
#include "lowering/ops/elementwise.h"
#include "lowering/ops/partials.h"
#include "lowering/placement.h"

namespace tilewright {
namespace {

// How `source` lies, for a plan that needs it in `layout` after the views.
Arrival ArrivalOf(Emitter& emitter, SourceId source, const Mapping& tensor,
                  const Layout& layout) {
  if (emitter.LiesIn(emitter.Apply(tensor.views, source), layout))
    return {.in_place = true};
  const auto [run, block] = Probe(emitter, source, tensor.order);
  return {.run = run, .block = block, .is_placed = true};
}

// How many tiles along from `layout` the source lies, if it lies like it.
std::optional<int64_t> ShiftOf(Emitter& emitter, SourceId source,
                               Layout layout) {
  const std::optional<Layout> home = HomeOf(emitter, source);
  if (!home || layout.replicas.size() > 1) return std::nullopt;
  const int64_t tiles = emitter.tiles();
  const int64_t shift = (home->TileOf(home->block(0), 0, tiles) + tiles -
                         layout.TileOf(layout.block(0), 0, tiles)) %
                        tiles;
  layout.replicas[0] += shift;
  return emitter.LiesIn(source, layout) ? std::optional(shift) : std::nullopt;
}

// Whether a plan streams a large matrix through the matrix unit, past a thin
// one that the unit holds. docs/timing.md says why no measurement confirms
// that.
bool IsUnconfirmed(const Target& target, const ConvProblem& restated,
                   const ConvPlan& plan) {
  constexpr int64_t kLarge = 2048 * int64_t{2048};
  constexpr int64_t kThin = 32;
  const int64_t rows = Product(DimSpan(restated.sizes).first(restated.group()));
  const int64_t in = restated.sizes[restated.in()];
  return plan.method == ConvMethod::kMatrix && IsStationary(target) &&
         rows * in >= kLarge &&
         restated.sizes[restated.out()] * kThin <= std::min(rows, in);
}

// The layout of the input channels that a vertex has unpacked at any one time.
Layout FirstChannels(Layout input, const ConvTimer& timer) {
  for (Part& part : input.axes.back())
    part.size = timer.UnpackedChannels(part.size);
  return input;
}

}  // namespace

ConvLowering::Factor ConvLowering::Viewed(Factor factor,
                                          absl::Span<const View> views) {
  factor.source = emitter_.Apply(views, factor.source);
  for (GroupedSource& one : factor.grouped) one.Follow(emitter_, views);
  return factor;
}

SourceId ConvLowering::Emit(const Op& op, const Sources& operands) {
  const ProductOp& product = plans_.product(op);
  const ConvGeometry& geometry = product.geometry;
  const Dims& shape = product.graph->type(op.results[0]).shape;
  const bool fuses = !geometry.all_zero && FusesEpilogue(product);
  const Unpackings& unpack = UnpackingsOf(op);
  const auto after = unpack.EpilogueIn<SourceId>(operands);
  SourceId result;
  if (geometry.all_zero) {
    const Scalar zero = Scalar::FromInt(geometry.problem.types.output, 0);
    result = emitter_.Apply(
        {op::Reshape{Dims(shape.size(), 1)}, op::Broadcast{shape}},
        emitter_.Read(EmitScalar(emitter_, zero)));
  } else {
    Sources extras;
    for (size_t i = 0; fuses && i < after.size(); ++i)
      extras.push_back(emitter_.Apply(geometry.to_output, after[i]));
    Factors factors;
    for (const Port port : kOperands) {
      Factor factor{Unrepeated(emitter_, operands[port])};
      if (const std::optional<Unpacking>& how = unpack[port]) {
        factor.grouped =
            GroupedSources(emitter_, *how, emitter_.shape(factor.source),
                           unpack.GroupedIn<SourceId>(operands, port));
      }
      factors[port] =
          Viewed(std::move(factor),
                 port == kInput ? geometry.input : geometry.weights);
    }
    result = emitter_.Apply(
        geometry.padding,
        emitter_.Apply(geometry.output, EmitProblem(op, factors, extras)));
  }
  if (fuses || EpilogueOf(op).empty()) return result;
  Sources args = {result};
  args.insert(args.end(), after.begin(), after.end());
  return EmitMap(emitter_, EpilogueOf(op), args);
}

SourceId ConvLowering::EmitProblem(const Op& op, Factors operands,
                                   const Sources& extras) {
  const ProductOp& product = plans_.product(op);
  Choice choice = plans_.choice(op);
  const ConvPlan& plan = choice.plan;
  ConvProblem problem = product.geometry.problem;
  problem.sharers = {1, 1};  // The first sibling pays for the fetch.
  const Restated restated = Restate(problem, plan.form);
  const ProductOp& leader = plans_.leader(op);
  const Port shared_port =
      leader.geometry.problem.sharers[kInput] > 1 ? kInput : kWeights;
  Shared& shared = shared_[leader.op];

  std::array<BufferId, 2> fetched;
  if (shared.readers_left > 0)
    fetched[restated.tensors[shared_port].port] = shared.buffer;
  const Mapping& output = restated.tensors[kOutput];
  Sources restated_extras;
  for (const SourceId extra : extras)
    restated_extras.push_back(emitter_.Apply(output.views, extra));

  // How the tensors lie, for the plan as it starts at `first_tile`.
  auto arrivals_at = [&](int64_t first_tile) {
    const PlanLayouts layouts(restated.problem, plan, first_tile);
    Arrivals arrivals;
    for (const Port port : kOperands) {
      const Mapping& tensor = restated.tensors[port];
      const Layout layout = layouts.Operand(tensor.port);
      const BufferId held = fetched[tensor.port];
      arrivals[port] =
          held.valid() && emitter_.program().buffers[held].layout == layout
              ? Arrival{.in_place = true}
              : ArrivalOf(emitter_, operands[port].source, tensor, layout);
    }
    Layout home = layouts.Home(kOutput);
    home.replicas = {first_tile};
    for (size_t i = 0; i < extras.size(); ++i) {
      if (!IsRepeated(*product.graph, op.operands[2 + i]))
        arrivals[kOutput] = ArrivalOf(emitter_, extras[i], output, home);
    }
    return arrivals;
  };
  const ConvCostModel model(emitter_.target(), restated, plan);
  Arrivals arrivals = arrivals_at(choice.first_tile);
  ConvCost cost = model.Of(plan, arrivals);

  // Weights may have been moved along to even out the tiles' memory. The work
  // follows them where that saves more than its result then takes to move.
  for (const Port port : kOperands) {
    if (!problem.resident[port] || arrivals[port].in_place) continue;
    const Mapping& tensor = restated.tensors[port];
    const PlanLayouts layouts(restated.problem, plan, choice.first_tile);
    const std::optional<int64_t> shift =
        ShiftOf(emitter_, emitter_.Apply(tensor.views, operands[port].source),
                layouts.Operand(tensor.port));
    if (!shift) continue;
    const int64_t first_tile = (choice.first_tile + *shift) % emitter_.tiles();
    const Arrivals there = arrivals_at(first_tile);
    const ConvCost moved = model.Of(plan, there);
    const int64_t handover =
        MachineModel(emitter_.target())
            .RunCycles(Product(layouts.Home(kOutput).LargestBlock()) *
                       BytesOf(problem.types.output));
    if (moved.cycles + handover < cost.cycles)
      std::tie(choice.first_tile, arrivals, cost) =
          std::tie(first_tile, there, moved);
  }

  ConvPlan at_once = plan;
  std::ranges::fill(at_once.serial, 1);
  const int64_t first_step = std::ssize(emitter_.program().steps);
  Factors restated_operands;
  for (const Port port : kOperands) {
    const Mapping& tensor = restated.tensors[port];
    if (SourceId& source = operands[port].source; cost.rearranges[port]) {
      const BufferId ordered = emitter_.NewBuffer(
          BufferKind::kTemporary, emitter_.type(source).dtype,
          emitter_.Rotated(Transposed(emitter_, source, tensor.order)));
      CopyInto(emitter_, source, ordered);
      source = emitter_.Read(ordered);
    }
    restated_operands[tensor.port] = Viewed(operands[port], tensor.views);
  }
  const SourceId result = EmitSteps(restated.problem, choice, restated_operands,
                                    restated_extras, fetched);
  if (shared.readers_left-- == 0) {
    shared = {fetched[restated.tensors[shared_port].port],
              Product(plan.serial) > 1
                  ? 0
                  : leader.geometry.problem.sharers[shared_port] - 1};
  }
  records_.push_back({product.name, PlanToString(problem, plan),
                      cost.cycles + emitter_.target().control().launch_cycles(),
                      std::max<int64_t>(cost.bytes, 0), first_step,
                      std::ssize(emitter_.program().steps),
                      IsUnconfirmed(emitter_.target(), restated.problem, plan),
                      cost.cycles - model.Of(at_once, arrivals).cycles});
  return emitter_.Apply(restated.from_output, result);
}

SourceId ConvLowering::EmitSteps(const ConvProblem& problem,
                                 const Choice& choice, const Factors& operands,
                                 const Sources& extras,
                                 std::array<BufferId, 2>& fetched) {
  const ConvPlan& plan = choice.plan;
  const PlanLayouts layouts(problem, plan, choice.first_tile);
  const Expr epilogue = problem.Finish();
  const int64_t depth = Product(DimSpan(plan.parallel).subspan(problem.in()));
  const int64_t passes = Product(DimSpan(plan.serial).subspan(problem.in()));
  const bool finishes = depth == 1 && passes == 1;
  const Expr store = finishes
                         ? epilogue
                         : Expr::Identity(depth > 1 ? problem.types.sent()
                                                    : problem.types.partials);
  const MachineModel machine(emitter_.target());
  const bool finishes_pieces = FinishesPieces(machine, plan, problem);
  const bool is_final = finishes || finishes_pieces;
  const BufferId sums = emitter_.NewBuffer(
      is_final ? BufferKind::kActivation : BufferKind::kTemporary,
      (is_final ? epilogue : store).type(), layouts.Partials());
  const Dims shape = problem.ShapeOf(kOutput);
  Sources finishing;
  for (size_t i = 0; is_final && i < extras.size(); ++i) {
    finishing.push_back(
        emitter_.Apply(op::Reshape{Join({{1}, shape})}, extras[i]));
  }
  auto add_finishing = [&](Compute& compute) {
    const Layout layout = emitter_.program().buffers[compute.outputs[0]].layout;
    for (const SourceId extra : finishing)
      compute.inputs.push_back(FetchRepeated(emitter_, extra, layout));
  };
  const ConvTimer timer(emitter_.target(), plan.method, problem.types.input,
                        problem.types.partials, plan.merged_groups,
                        problem.unpack);
  Unpackings unpack = problem.unpack;
  for (const Port port : kOperands) {
    std::optional<Unpacking>& how = unpack[port];
    if (how && how->scales) how->scales = operands[port].grouped[0].operand();
    if (how && how->zeros) how->zeros = operands[port].grouped.back().operand();
  }
  std::array<std::vector<BufferId>, 2> grouped;

  StepQueue queue(emitter_, IsPipelined(machine, plan));
  BufferId piece;  // The partial sums, where only one piece has any.
  // The summed dimensions are last, so an output's passes follow each other.
  Dims step(plan.serial.size());
  for (int64_t i = 0; i < Product(plan.serial);
       ++i, NextIndex(plan.serial, step)) {
    const PlanLayouts now = layouts.InStep(step);
    for (const Port port : kOperands) {
      const Layout layout = now.Operand(port);
      const bool is_new =
          !fetched[port].valid() ||
          emitter_.program().buffers[fetched[port]].layout != layout;
      if (is_new) fetched[port] = emitter_.Fetch(operands[port].source, layout);
      if (!is_new && i > 0) continue;
      grouped[port].clear();
      for (const GroupedSource& one : operands[port].grouped)
        grouped[port].push_back(one.Fetch(emitter_, layout));
    }
    auto window = [&] {
      return emitter_.WindowOf(emitter_.Read(sums), now.Partials());
    };
    if (finishes_pieces && i % passes == 0) {
      piece = emitter_.NewBuffer(BufferKind::kTemporary, store.type(),
                                 now.Partials());
    }
    std::vector<BufferId> outputs = {finishes_pieces ? piece : window()};
    if (HoldsPartials(plan.method, problem.types.partials, store.type())) {
      outputs.push_back(emitter_.NewBuffer(
          BufferKind::kTemporary, problem.types.partials, now.Partials()));
    }
    if (timer.UnpackedChannels(1) > 0) {
      outputs.push_back(
          emitter_.NewBuffer(BufferKind::kTemporary, timer.unpacked_type(),
                             FirstChannels(now.Operand(kInput), timer)));
    }
    std::vector<Compute> computes = {
        {vertex::Conv{plan.method, problem.strides, problem.dilations,
                      problem.types.partials, i % passes > 0, store,
                      plan.merged_groups, unpack, PassesOf(plan, problem)},
         {fetched[kInput], fetched[kWeights]},
         std::move(outputs)}};
    if (finishes) add_finishing(computes[0]);
    for (const std::vector<BufferId>& own : grouped)
      std::ranges::copy(own, std::back_inserter(computes[0].inputs));
    if (finishes_pieces && (i + 1) % passes == 0) {
      computes.push_back(
          {vertex::Reduce{Fn::kAdd, epilogue}, {piece}, {window()}});
      add_finishing(computes[1]);
    }
    queue.Add(std::move(computes));
  }
  queue.Flush();
  if (is_final) return emitter_.Apply(op::Reshape{shape}, emitter_.Read(sums));
  return CombinePartials(
      emitter_, Fn::kAdd, emitter_.Read(sums), layouts.Output(), epilogue,
      extras, {problem.types.inter_tile_partials, choice.first_tile});
}

}  // namespace tilewright
