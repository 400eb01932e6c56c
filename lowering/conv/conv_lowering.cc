#include "lowering/conv/conv_lowering.h"

#include <utility>

#include "lowering/conv/plan_layouts.h"
#include "lowering/conv/planner.h"
#include "lowering/layout/propagation.h"
#include "lowering/ops/elementwise.h"
#include "lowering/ops/partials.h"
#include "lowering/placement.h"

namespace tilewright {
namespace {

const Expr& EpilogueOf(const Op& op) {
  return op.Is<op::Conv>() ? op.As<op::Conv>()->epilogue
                           : op.As<op::Matmul>()->epilogue;
}

// From a layout of what `views` make of a tensor of `shape`, to one of that
// tensor.
std::optional<Layout> UnwindAll(const Layout& layout,
                                absl::Span<const View> views,
                                const Dims& shape) {
  if (views.empty()) return layout;
  const std::optional<Layout> after =
      UnwindAll(layout, views.subspan(1), ShapeAfter(views[0], shape));
  return after ? Unwind(*after, views[0], shape) : std::nullopt;
}

absl::Status CheckViews(absl::Span<const View> views, Dims shape) {
  for (const View& view : views) {
    ABSL_ASSIGN_OR_RETURN(
        shape,
        std::visit([&](const auto& op) { return ViewShape(op, shape); }, view));
    ABSL_RETURN_IF_ERROR(CheckShape(shape, kMaxLoweredRank));
  }
  return absl::OkStatus();
}

// The first tile at which `source` lies in `layout`, if it does at any.
std::optional<int64_t> FirstTileOf(const Emitter& emitter, SourceId source,
                                   const Layout& layout) {
  const std::optional<Layout> home = HomeOf(emitter, source);
  if (!home || layout.replicas.size() > 1 || home->axes != layout.axes)
    return std::nullopt;
  return home->replicas[0];
}

}  // namespace

absl::Status ConvLowering::Collect(const Graph& graph,
                                   const ConvOptions& options,
                                   std::vector<std::string>& warnings) {
  for (const Op& op : graph.ops()) {
    for (const GraphRef& body : BodiesOf(op.attrs)) {
      ABSL_RETURN_IF_ERROR(Collect(*body, options, warnings));
    }
    if (!op.Is<op::Conv>() && !op.Is<op::Matmul>()) continue;
    const DType input = graph.type(op.operands[0]).dtype;
    const auto types = ResolveConvTypes(input, ProductType(input), options,
                                        emitter_.target(), warnings);
    if (!types.ok()) return InContext(types.status(), op.origin.ToString());
    ConvGeometry& geometry = geometries_[&op] = GeometryOf(graph, op);
    geometry.problem.types = *types;
    ABSL_RETURN_IF_ERROR(
        InContext(CheckViews(geometry.input, graph.type(op.operands[0]).shape),
                  op.origin.ToString() + ": the padded input"));
    if (!geometry.all_zero) plans_.try_emplace(geometry.problem);
  }
  return absl::OkStatus();
}

absl::Status ConvLowering::Plan(const Graph& graph, const ConvOptions& options,
                                ThreadPool& pool,
                                std::vector<std::string>& warnings) {
  ABSL_RETURN_IF_ERROR(Collect(graph, options, warnings));
  std::vector<std::pair<const ConvProblem, ConvPlan>*> entries;
  for (auto& entry : plans_) entries.push_back(&entry);
  pool.For(std::ssize(entries), [&](int64_t i) {
    entries[i]->second =
        PlanConv(emitter_.target(), entries[i]->first, emitter_.budget());
  });
  return absl::OkStatus();
}

std::optional<Wish> ConvLowering::WishFor(const Graph& graph, const Op& op,
                                          int operand) const {
  const ConvGeometry& geometry = geometries_.at(&op);
  if (geometry.all_zero || operand > 1) return std::nullopt;
  const PlanLayouts layouts(geometry.problem, plans_.at(geometry.problem));
  const Dims& shape = graph.type(op.operands[operand]).shape;
  std::optional<Layout> layout =
      operand == 0 ? UnwindAll(layouts.InputHome(), geometry.input, shape)
                   : UnwindAll(layouts.WeightsHome(), geometry.weights, shape);
  if (!layout) return std::nullopt;
  return Wish{operand == 0 ? Wish::Priority::kInput : Wish::Priority::kWeights,
              *std::move(layout)};
}

SourceId ConvLowering::Emit(const Graph& graph, const Op& op,
                            const Sources& operands) {
  const ConvGeometry& geometry = geometries_.at(&op);
  const DType product = geometry.problem.types.output;
  const Dims& shape = graph.type(op.results[0]).shape;
  const Expr& epilogue = EpilogueOf(op);
  const Dims zeros(shape.size());
  // The vertices never see the output's padding, so they can't finish it.
  const bool fuses = !epilogue.empty() && geometry.padding.low == zeros &&
                     geometry.padding.high == zeros;
  SourceId result;
  if (geometry.all_zero) {
    result = emitter_.Apply(
        {op::Reshape{Dims(shape.size(), 1)}, op::Broadcast{shape}},
        emitter_.Read(EmitScalar(emitter_, Scalar::FromInt(product, 0))));
  } else {
    Sources extras;
    for (size_t i = 2; fuses && i < operands.size(); ++i) {
      extras.push_back(emitter_.Apply(geometry.to_output, operands[i]));
    }
    const SourceId input =
        emitter_.Apply(geometry.input, Unrepeated(emitter_, operands[0]));
    const SourceId weights =
        emitter_.Apply(geometry.weights, Unrepeated(emitter_, operands[1]));
    result = emitter_.Apply(
        geometry.output,
        EmitProblem(geometry.problem, input, weights,
                    fuses ? epilogue : Expr::Identity(product), extras));
    if (fuses) return result;
    result = emitter_.Apply(geometry.padding, result);
  }
  if (epilogue.empty()) return result;
  Sources args(operands.begin() + 1, operands.end());
  args[0] = result;
  return EmitMap(emitter_, epilogue, args);
}

SourceId ConvLowering::EmitProblem(const ConvProblem& problem, SourceId input,
                                   SourceId weights, const Expr& epilogue,
                                   const Sources& extras) {
  const ConvPlan& plan = plans_.at(problem);
  // The conv goes to its weights where they lie as the plan has them.
  const PlanLayouts at_zero(problem, plan);
  std::optional<int64_t> first_tile =
      FirstTileOf(emitter_, weights, at_zero.Weights());
  if (!first_tile)
    first_tile = emitter_.Rotated(at_zero.Partials()).replicas[0];
  const PlanLayouts layouts(problem, plan, *first_tile);

  const int64_t depth = Product(DimSpan(plan.parallel).subspan(problem.in()));
  const int64_t passes = Product(DimSpan(plan.serial).subspan(problem.in()));
  const bool finishes = depth == 1 && passes == 1;
  const Expr store =
      finishes ? epilogue
               : Expr::Identity(depth > 1 ? problem.types.inter_tile_partials
                                          : problem.types.partials);
  const BufferId sums = emitter_.NewBuffer(
      finishes ? BufferKind::kActivation : BufferKind::kTemporary, store.type(),
      layouts.Partials());
  const Dims shape(problem.sizes.begin(), problem.sizes.begin() + problem.in());
  Sources operands;
  for (size_t i = 0; finishes && i < extras.size(); ++i) {
    operands.push_back(
        emitter_.Apply(op::Reshape{Join({{1}, shape})}, extras[i]));
  }

  // The summed dimensions are last, so an output's passes follow each other.
  Dims step(plan.serial.size());
  for (int64_t i = 0; i < Product(plan.serial);
       ++i, NextIndex(plan.serial, step)) {
    const PlanLayouts now = layouts.InStep(step);
    EndStepWithExpr(
        emitter_,
        vertex::Conv{plan.method, problem.strides, problem.dilations,
                     problem.types.partials, i % passes > 0, store},
        {emitter_.Fetch(input, now.Input()),
         emitter_.Fetch(weights, now.Weights())},
        operands, emitter_.WindowOf(sums, now.Partials()));
  }
  if (finishes) return emitter_.Apply(op::Reshape{shape}, emitter_.Read(sums));

  return CombinePartials(emitter_, Fn::kAdd, emitter_.Read(sums),
                         layouts.Output(), epilogue, extras);
}

}  // namespace tilewright
