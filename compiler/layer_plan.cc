#include "compiler/layer_plan.h"

#include <algorithm>
#include <utility>

#include "absl/time/clock.h"
#include "compiler/fit.h"
#include "compiler/option_checks.h"
#include "compiler/passes.h"
#include "ir/compose.h"
#include "support/text.h"
#include "transforms/autodiff/products.h"
#include "transforms/quantisation/packed.h"

namespace tilewright {
namespace {

absl::Status CheckSizes(std::string_view name, DimSpan sizes, size_t count,
                        int64_t least = 1) {
  if (sizes.size() != count)
    return Invalid(name, " must have a length of ", count, ", not ",
                   sizes.size());
  for (const int64_t size : sizes) {
    if (size < least || size > kMaxElements)
      return Invalid(name, " must be from ", least, " to ", kMaxElements,
                     ", not ", size);
  }
  return absl::OkStatus();
}

// An operand that arrives packed, if `pack` says how.
Value AddOperand(Builder& builder, const std::string& name,
                 const TensorType& type, const std::optional<op::Pack>& pack,
                 InputRole role, bool is_remote) {
  auto add = [&](const std::string& own, const TensorType& stored) {
    const Value input = builder.Input(own, stored, role);
    return is_remote ? builder.Add(op::Remote(), {input}) : input;
  };
  if (!pack) return add(name, type);
  const Value codes = add(name, {pack->codes, type.shape});
  const Value scales =
      add(name + " scales",
          {pack->scales.type, GroupedShape(type.shape, pack->scales.groups)});
  return builder.Add(op::Unpack{Unpacking::Of(pack->format, pack->codes,
                                              pack->scales, type.dtype)},
                     {codes, scales});
}

template <typename Product>
absl::StatusOr<Profile> Time(const Product& product, const Dims& input,
                             const Dims& weights, RemoteTensors remote,
                             bool training, Options options) {
  const absl::Time start = absl::Now();
  if (options.chips.value_or(1) != 1 || options.shards.value_or(1) != 1 ||
      !options.stages.empty())
    return Invalid(
        "one layer runs on one chip, so it takes neither chips nor stages");
  ABSL_RETURN_IF_ERROR(CheckCommonOptions(options));
  const bool streams_all = remote == RemoteTensors::kAll;
  if (remote != RemoteTensors::kNone && options.target.remote_bytes() == 0)
    return Invalid("remote needs a target whose remote_bytes is above 0");
  options.memory = streams_all ? MemoryMode::kAuto : MemoryMode::kOnChip;
  constexpr bool kIsConv = std::is_same_v<Product, op::Conv>;
  const Precision precision = options.PrecisionOf("forward");
  const WeightPacking packing = WeightPackingOf(options);
  const std::optional<Packing> format = packing.format_of("weights", "forward");
  if (format && training)
    return Invalid("packed weights are frozen, so they have no training plan");
  const DType type = format ? ActivationType(precision)
                            : FactorType(precision, options.fp8_format);
  std::optional<op::Pack> for_weights;
  std::optional<op::Pack> for_activations;
  if (format)
    for_weights = packing.ForFactor(*format, kIsConv, 1, {type, weights});
  if (const std::optional<Packing> blocks = PackingOf(precision))
    for_activations = BlockFloatsAlong(*blocks, static_cast<int>(input.size()),
                                       kIsConv ? 1 : 2);
  // The graph has its types from the start, so no pass need change them.
  options.precision.reset();
  options.layer_precisions.clear();

  Builder builder;
  builder.set_origin({"forward", std::string(Product::kName)});
  const Value w = AddOperand(builder, "weights", {type, weights}, for_weights,
                             training ? InputRole::kState : InputRole::kFeed,
                             remote != RemoteTensors::kNone);
  int64_t weight_bytes = 0;
  for (const Op& op : builder.graph().ops()) {
    if (op.operands.empty())
      weight_bytes += builder.graph().type(op.results[0]).packed_bytes();
  }
  const Value x = AddOperand(builder, "input", {type, input}, for_activations,
                             InputRole::kFeed, streams_all);
  const Value y = builder.Add(product, {x, w});
  auto add_result = [&](const std::string& name, Value value) {
    builder.AddOutput(name,
                      streams_all ? builder.Add(op::Remote(), {value}) : value);
  };
  if (training && builder.ok()) {
    const Value g = AddOperand(builder, "gradient", {type, y.shape()}, {},
                               InputRole::kFeed, streams_all);
    auto gradient = [&](std::string name, int operand) {
      builder.set_origin({std::move(name), builder.origin().op_type});
      const autodiff::Site site{
          builder.origin(), {x, w}, {operand == 0, operand == 1}, {y}, {g}};
      return autodiff::Backward(product, site)[operand];
    };
    const Value dw = gradient("weight gradient", 1);
    const Value dx = gradient("input gradient", 0);
    if (autodiff::IsZero(dw))
      return Invalid("the kernel meets nothing but padding");
    builder.set_origin({"update", "SGD"});
    constexpr double kRate = 0.125;
    builder.AddOutput(
        "weights",
        Cast(Cast(w, y.dtype()) - kRate * Cast(dw, y.dtype()), type));
    add_result("input gradient", dx);
  }
  for (const Value part :
       for_activations ? builder.AddMulti(*for_activations, {y}) : Values{y})
    add_result("output", part);
  ABSL_ASSIGN_OR_RETURN(const Graph graph, builder.Finish());

  ABSL_ASSIGN_OR_RETURN(
      const Graph optimised,
      RunPasses(graph, PassesFor(graph, options), options.dump_ir));
  ThreadPool pool(options.threads);
  ABSL_ASSIGN_OR_RETURN(
      const auto compiled,
      LowerGraph(optimised, options, {.uses_host = false}, pool));
  ABSL_RETURN_IF_ERROR(DumpChip(*compiled, 0, options.dump_ir));
  Profile profile = compiled->ProfileOf();
  ABSL_RETURN_IF_ERROR(CheckPins(options.planning, profile));
  profile.mutable_memory()->set_weight_bytes(weight_bytes);
  if (!options.dims.empty() || !options.shapes.empty())
    profile.add_warnings("one layer has no inputs for dims or shapes to size");
  if (options.what_if) profile.add_warnings("what_if is for whole models");
  if (!options.weight_inputs.empty())
    profile.add_warnings("one layer has no inputs for weight_inputs to name");
  if (options.fixed_scales || !options.calibration.empty())
    profile.add_warnings("one layer's plan has no scales to find or to fix");
  if (options.backend != BackendKind::kSimulator)
    profile.add_warnings("a plan is always timed for the simulator's backend");
  profile.set_compile_seconds(absl::ToDoubleSeconds(absl::Now() - start));
  return profile;
}

}  // namespace

absl::StatusOr<RemoteTensors> ParseRemoteTensors(std::string_view word) {
  if (word == "none") return RemoteTensors::kNone;
  if (word == "weights") return RemoteTensors::kWeights;
  if (word == "all") return RemoteTensors::kAll;
  return Invalid("remote is ", Quoted(word),
                 ", but must be one of none, weights, all");
}

absl::StatusOr<Profile> PlanLayer(const ConvLayer& layer, bool training,
                                  const Options& options) {
  const size_t axes = layer.field.size();
  auto or_all = [](const Dims& given, size_t count, int64_t value) {
    return given.empty() ? Dims(count, value) : given;
  };
  const Dims kernel = or_all(layer.kernel, axes, 1);
  const Dims stride = or_all(layer.stride, axes, 1);
  const Dims dilation = or_all(layer.dilation, axes, 1);
  const Dims pads = or_all(layer.pads, 2 * axes, 0);
  for (const absl::Status& status :
       {CheckSizes("batch", {layer.batch}, 1),
        CheckSizes("in_channels", {layer.in_channels}, 1),
        CheckSizes("out_channels", {layer.out_channels}, 1),
        CheckSizes("groups", {layer.groups}, 1),
        CheckSizes("field", layer.field, std::max<size_t>(axes, 1)),
        CheckSizes("kernel", kernel, axes), CheckSizes("stride", stride, axes),
        CheckSizes("dilation", dilation, axes),
        CheckSizes("pads", pads, 2 * axes, 0)}) {
    ABSL_RETURN_IF_ERROR(status);
  }
  if (layer.in_channels % layer.groups != 0 ||
      layer.out_channels % layer.groups != 0) {
    return Invalid(layer.groups, " groups must divide both the ",
                   layer.in_channels, " input channels and the ",
                   layer.out_channels, " output channels");
  }
  op::Conv conv{layer.groups};
  for (size_t i = 0; i < axes; ++i) {
    conv.axes.push_back(
        {.input = {.pad_low = pads[i], .pad_high = pads[axes + i]},
         .kernel = {.dilation = dilation[i]},
         .output = {.stride = stride[i]}});
  }
  return Time(
      conv, Join({{layer.batch, layer.in_channels}, layer.field}),
      Join({{layer.out_channels, layer.in_channels / layer.groups}, kernel}),
      layer.remote, training, options);
}

absl::StatusOr<Profile> PlanLayer(const MatmulLayer& layer, bool training,
                                  const Options& options) {
  const auto [m, k, n, groups, remote] = layer;
  ABSL_RETURN_IF_ERROR(
      CheckSizes("each of m, k, n and groups", {m, k, n, groups}, 4));
  return Time(op::Matmul(), {groups, m, k}, {groups, k, n}, remote, training,
              options);
}

}  // namespace tilewright
