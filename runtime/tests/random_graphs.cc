#include "runtime/tests/random_graphs.h"

#include <utility>

#include "backend/host/evaluator.h"
#include "backend/timing/profiler.h"
#include "ir/pass_manager.h"
#include "ir/printer.h"
#include "lowering/conv/plan_text.h"
#include "lowering/conv/planner.h"
#include "lowering/conv/products.h"
#include "lowering/lower.h"
#include "runtime/difference.h"
#include "simulator/chip/simulator.h"
#include "support/arithmetic.h"
#include "transforms/slicing/slice.h"

namespace tilewright {

int64_t RandomGraph::Between(int64_t low, int64_t high) {
  return low + static_cast<int64_t>(random_() % (high - low + 1));
}

Dims RandomGraph::Shape(int64_t rank, int64_t longest) {
  Dims shape(rank);
  for (int64_t& size : shape) size = Between(1, longest);
  return shape;
}

Value RandomGraph::Input(Tensor value) {
  inputs_.push_back(std::move(value));
  return builder_.Input(absl::StrCat("x", inputs_.size()),
                        inputs_.back().type());
}

Value RandomGraph::Leaf(const TensorType& type, int64_t low, int64_t high) {
  std::vector<int64_t> values(type.elements());
  for (int64_t& value : values) value = Between(low, high);
  const Tensor tensor = Tensor::FromInts(type, values);
  return OneIn(2) ? builder_.Constant({tensor, "weight"}) : Input(tensor);
}

Value RandomGraph::View(Value x) {
  if (x.rank() == 0) return Reshape(x, {1});
  Dims shape = x.shape();
  const int64_t axis = Between(0, x.rank() - 1);
  const int64_t size = shape[axis];
  const bool may_grow = x.elements() < 20000;
  switch (Between(0, may_grow ? 7 : 4)) {
    case 0: {
      Dims factors(Between(1, 5), 1);
      for (int64_t left = x.elements(), prime = 2; left > 1; ++prime) {
        for (; left % prime == 0; left /= prime)
          factors[Between(0, std::ssize(factors) - 1)] *= prime;
      }
      return Reshape(x, factors);
    }
    case 1: {
      Dims order = Range(0, x.rank());
      for (int i = 1; i < x.rank(); ++i)
        std::swap(order[i], order[Between(0, i)]);
      return Transpose(x, order);
    }
    case 2: {
      const int64_t start = Between(0, size / 3);
      const int64_t step = Between(1, 3);
      return Slice(x, axis, start, (size - 1 - start) / step + 1, step);
    }
    case 3:
      return Reverse(x, {axis});
    case 4: {
      if (size == 1) return x;
      const int64_t cut = Between(1, size - 1);
      return Split(x, axis, {cut, size - cut})[Between(0, 1)];
    }
    case 5: {
      if (x.rank() > 5) return x;
      shape.insert(shape.begin() + axis, Between(2, 4));
      return BroadcastTo(Unsqueeze(x, axis), shape);
    }
    case 6: {
      op::Pad pad{Dims(x.rank()), Dims(x.rank()), Dims(x.rank()),
                  Scalar::FromInt(x.dtype(), 1)};
      for (const int64_t padded : {axis, Between(0, x.rank() - 1)}) {
        pad.low[padded] = Between(0, 3);
        pad.high[padded] = Between(0, 3);
        pad.interior[padded] = Between(0, 2);
      }
      return builder_.Add(pad, {x});
    }
    default:
      shape[axis] = Between(1, 5);
      return Concat({x, Leaf({x.dtype(), shape}), Reverse(x, {0})}, axis);
  }
}

std::string RandomGraph::RandomPlan(const Target& target,
                                    const ConvProblem& problem) {
  auto any = [&](const auto& list) {
    return list[Between(0, std::ssize(list) - 1)];
  };
  const Restated restated = Restate(problem, any(FormsOf(problem)));
  ConvPlan plan = any(UnsplitPlans(target, restated));
  for (int i = 1; i < restated.problem.dims(); ++i)
    std::swap(plan.tile_order[i], plan.tile_order[Between(0, i)]);
  for (const int64_t dim : plan.tile_order) {
    const int64_t grains =
        CeilDiv(restated.problem.sizes[dim], plan.grains[dim]);
    plan.parallel[dim] =
        Between(1, std::min(grains, target.tiles() / Product(plan.parallel)));
    if (OneIn(3) && Product(plan.serial) < 6)
      plan.serial[dim] =
          Between(1, std::min<int64_t>(3, grains / plan.parallel[dim]));
  }
  return PlanToString(problem, plan);
}

void RandomGraph::DrawParts(Target& target) {
  target.set_has_dma(!OneIn(6) || target.has_dma());
  target.set_has_transposer(OneIn(2));
  target.mutable_control()->set_launch_cycles(AnyOf({0, 1000}));
  target.mutable_control()->set_overlaps_exchange(!OneIn(4));
  if (OneIn(2)) target.mutable_vector()->set_lanes(AnyOf({1, 8, 64}));
  if (OneIn(2)) {
    target.mutable_matrix()->set_kind(AnyOf({"streamed", "systolic"}));
    target.mutable_matrix()->set_rows(AnyOf({1, 8}));
    target.mutable_matrix()->set_buffers_weights(OneIn(2));
  }
  Target::Network& network = *target.mutable_network();
  network.set_kind(AnyOf({"crossbar", "mesh", "mesh", "torus", "torus"}));
  if (OneIn(2)) network.set_columns(Between(1, target.tiles()));
  if (OneIn(2)) network.add_gap_columns(Between(0, 4));
  if (OneIn(2)) network.add_gap_rows(Between(0, 4));
  network.set_issue_cycles(AnyOf({0, 25}));
  network.set_has_multicast(!OneIn(4));
  if (OneIn(4)) return;
  target.set_remote_bytes_per_second(AnyOf({2e10, 3e11}));
  target.set_remote_latency_cycles(100);
  target.mutable_memory()->set_channel_count(Between(1, 6));
  target.mutable_memory()->set_holds_weights(!OneIn(4));
}

Graph RandomGraph::Sliced(const Graph& graph) {
  int64_t largest = 0;
  for (int64_t i = 0; i < graph.value_count(); ++i)
    largest = std::max(largest, graph.type(ValueId(i)).bytes());
  const int64_t large = std::max<int64_t>(32, largest / AnyOf({1, 2, 5, 20}));
  auto cost = [&] { return static_cast<double>(AnyOf({0, 1, 100})); };
  const slicing::Limits limits{
      .room = large * AnyOf({2, 4, 16}),
      .large = large,
      .pipelines_products = OneIn(2),
      .costs = {[each = cost()](const Graph&, const Op&) { return each; },
                cost(), cost(), 1, cost() / 100}};
  auto slice = [&](const Graph& whole) { return SliceLargeOps(whole, limits); };
  const absl::StatusOr<Graph> sliced =
      RunPass({"slice", slice, /*enters_bodies=*/true}, graph);
  EXPECT_OK(sliced);
  return sliced.value_or(graph);
}

bool RandomGraph::ExpectMatchesHost(const Values& outputs, Target target,
                                    double tolerance) {
  if (OneIn(2)) DrawParts(target);
  for (const Value& output : outputs)
    builder_.AddOutput(absl::StrCat("y", output.id()), output);
  const Graph given = builder_.Finish().value();
  SCOPED_TRACE(slices_ ? ToText(given, 4) : "");
  const Graph graph = slices_ ? Sliced(given) : given;
  SCOPED_TRACE(TargetText(target) + ToText(graph, 4));
  static ThreadPool pool(2);
  LowerOptions options;
  std::vector<std::string> warnings;
  const std::vector<ProductOp> products =
      FindProducts(graph, target, {}, {}, warnings).value();
  for (const ProductOp& product : products) {
    if (pins_plans_ && !slices_ && !product.geometry.all_zero)
      options.planning.pinned[product.name] =
          RandomPlan(target, product.geometry.problem);
  }
  SCOPED_TRACE(testing::PrintToString(options.planning.pinned));
  // Half of the programs move their inputs and outputs in the background.
  options.overlaps_runs = graph.ops().size() % 2 == 0;
  Target whole = target;
  if (options.overlaps_runs && graph.ops().size() % 4 == 0) {
    options.space = {.io_tiles = std::min<int64_t>(2, target.tiles()),
                     .bytes = target.tile_bytes() / 2};
    whole.set_tiles(target.tiles() + options.space.io_tiles);
  } else if (options.overlaps_runs) {
    options.space = {.bytes = target.tile_bytes() / 4};
    whole.set_tile_bytes(target.tile_bytes() + options.space.bytes);
  }
  const absl::StatusOr<Lowered> lowered = Lower(graph, whole, options, pool);
  EXPECT_OK(lowered);
  if (!lowered.ok()) return true;
  const Program& program = lowered->program;
  if (!Profiler(program, whole, pool).fits()) return false;
  auto run = [&](bool checked) {
    return Simulator::Load(program, whole, pool, checked).value()->Run(inputs_);
  };
  const std::vector<Tensor> expected = Evaluate(given, inputs_).value();
  const absl::StatusOr<std::vector<Tensor>> checked = run(true);
  EXPECT_OK(checked);
  if (!checked.ok()) return true;
  for (size_t i = 0; i < expected.size(); ++i) {
    EXPECT_LE(Difference((*checked)[i], expected[i]), tolerance)
        << "output " << i;
  }
  EXPECT_TRUE(run(false) == checked) << "the fast mode gives other bits";
  return true;
}

Target TestTarget(int64_t tiles, int64_t tile_bytes) {
  Target target = LoadTarget("tiny").value();
  target.set_tiles(tiles);
  target.set_tile_bytes(tile_bytes);
  target.set_resident_code_bytes(0);
  return target;
}

}  // namespace tilewright
