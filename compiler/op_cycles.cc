#include "compiler/op_cycles.h"

#include <algorithm>

#include "backend/machine/cycle_model.h"
#include "backend/machine/machine_model.h"
#include "ir/footprint.h"
#include "ir/product.h"
#include "transforms/slicing/limits.h"

namespace tilewright {
namespace {

// Planned products reach about this share of the peak, their exchanges counted.
constexpr double kEfficiency = 0.5;

double MacsOf(const Graph& graph, const Op& op) {
  const Dims& weights = graph.type(op.operands[1]).shape;
  const int64_t terms =
      op.Is<op::Conv>() ? Product(weights) / weights[0] : weights[1];
  return static_cast<double>(graph.type(op.results[0]).elements()) *
         static_cast<double>(terms);
}

}  // namespace

double RoughCycles(const Target& target, const Graph& graph, const Op& op) {
  if (!Footprint::Works(op) || NamesRemote(op)) return 0;
  const MachineModel machine(target);
  const auto tiles = static_cast<double>(target.tiles());
  const auto exchange = static_cast<double>(
      target.control().launch_cycles() + machine.ExchangeCycles() +
      LoopCycles(target, Fn::kArg, DType::kF32, 0));
  if (HasBodies(op)) {
    double cycles = exchange;
    for (const GraphRef& body : BodiesOf(op.attrs)) {
      for (const Op& inner : body->ops())
        cycles += RoughCycles(target, *body, inner);
    }
    return cycles * TripsOf(op);
  }
  int64_t elements = 0;
  int64_t bytes = 0;
  auto add = [&](ValueId value) {
    elements = std::max(elements, graph.type(value).elements());
    bytes = std::max(bytes, graph.type(value).packed_bytes());
  };
  for (size_t i = 0; i < op.operands.size(); ++i) {
    if (op.Is<op::Gather>() || !slicing::LeavesOffTiles(graph, op, i))
      add(op.operands[i]);
  }
  if (!slicing::WritesOffTiles(op)) std::ranges::for_each(op.results, add);
  const double moving =
      static_cast<double>(bytes) / tiles /
      static_cast<double>(machine.BytesPerCycle(CopyPath::kExchange));
  if (const auto* map = op.As<op::Map>()) {
    return exchange / 2 + static_cast<double>(EpilogueCycles(
                              target, map->expr, elements / target.tiles()));
  }
  if (!IsProduct(op)) return exchange + moving;
  const DType type = FactorTypeOf(graph, op);
  const MatrixUse use = MatrixUseOf(
      target, type, IsFp8(type) ? DType::kF16 : DType::kF32, UnpackingsOf(op));
  const double rate = use.mode != nullptr
                          ? static_cast<double>(use.mode->macs_per_cycle()) /
                                static_cast<double>(use.passes)
                          : 1;
  return 2 * exchange + moving +
         MacsOf(graph, op) / (tiles * rate * kEfficiency);
}

double RoughLinkCycles(const Target& target, const Graph& graph, const Op& op) {
  if (!op.Is<op::AllToAll>() && !op.Is<op::Put>() && !op.Is<op::Get>())
    return 0;
  const TensorType& type =
      graph.type(op.Is<op::Put>() ? op.operands[0] : op.results[0]);
  // An all-to-all keeps one slice, and sends the others both ways.
  return static_cast<double>(MachineModel(target).LinkCycles(
      op.Is<op::AllToAll>() ? type.packed_bytes() / 2 : type.packed_bytes()));
}

}  // namespace tilewright
