#include "ir/type_rules.h"

#include <algorithm>

#include "absl/strings/str_join.h"
#include "ir/graph.h"

namespace tilewright {
namespace {

using Types = std::vector<TensorType>;
using Operands = absl::Span<const TensorType>;
using Result = absl::StatusOr<Types>;

TensorType ScalarOf(DType dtype) { return {dtype, {}}; }

absl::Status Expect(std::string_view what, Operands found, Operands expected) {
  if (found == expected) return absl::OkStatus();
  return Invalid(what, " are (", absl::StrJoin(found, ", "), "), not (",
                 absl::StrJoin(expected, ", "), ")");
}

// The fewest operands that an op takes, and whether it takes more.
using Arity = std::pair<int, bool>;
template <typename T>
constexpr Arity kArity = {1, false};
template <>
constexpr Arity kArity<op::Input> = {0, false};
template <>
constexpr Arity kArity<op::Constant> = {0, false};
template <>
constexpr Arity kArity<op::Iota> = {0, false};
template <>
constexpr Arity kArity<op::Map> = {1, true};
template <>
constexpr Arity kArity<op::Custom> = {1, true};
template <>
constexpr Arity kArity<op::Reduce> = {1, true};
template <>
constexpr Arity kArity<op::Conv> = {2, true};
template <>
constexpr Arity kArity<op::Matmul> = {2, true};
template <>
constexpr Arity kArity<op::Unpack> = {1, true};
template <>
constexpr Arity kArity<op::Concat> = {1, true};
template <>
constexpr Arity kArity<op::Gather> = {2, false};
template <>
constexpr Arity kArity<op::Scatter> = {3, false};
template <>
constexpr Arity kArity<op::Receive> = {2, false};
template <>
constexpr Arity kArity<op::Send> = {3, false};
template <>
constexpr Arity kArity<op::Blank> = {0, false};
template <>
constexpr Arity kArity<op::Load> = {1, true};
template <>
constexpr Arity kArity<op::Store> = {3, true};
template <>
constexpr Arity kArity<op::StoreRows> = {3, false};
template <>
constexpr Arity kArity<op::Get> = {0, false};
template <>
constexpr Arity kArity<op::If> = {1, true};
template <>
constexpr Arity kArity<op::Loop> = {1, true};
template <>
constexpr Arity kArity<op::Compress> = {2, false};
template <>
constexpr Arity kArity<op::NonMaxSuppression> = {5, false};
template <>
constexpr Arity kArity<op::Attend> = {5, false};
template <>
constexpr Arity kArity<op::Pick> = {2, true};

absl::Status CheckCombiner(Fn fn, DType dtype) {
  if (fn != Fn::kAdd && fn != Fn::kMul && fn != Fn::kMax && fn != Fn::kMin) {
    return Invalid("cannot combine elements with ", Info(fn).name);
  }
  return ResultOf(fn, {dtype, dtype}, dtype).status();
}

Result Infer(const op::Input& op, Operands) { return Types{op.type}; }
Result Infer(const op::Constant& op, Operands) {
  return Types{op.value.type()};
}
Result Infer(const op::Iota& op, Operands) {
  return Types{{DType::kI64, {op.size}}};
}

Result Infer(const op::Map& op, Operands in) {
  std::vector<DType> dtypes;
  for (const TensorType& type : in) {
    if (type.shape != in[0].shape) {
      return Invalid("the operands ", in[0], " and ", type, " differ in shape");
    }
    dtypes.push_back(type.dtype);
  }
  ABSL_RETURN_IF_ERROR(op.expr.Verify(dtypes));
  return Types{{op.expr.type(), in[0].shape}};
}

Result Infer(const op::Reduce& op, Operands in) {
  Types out(in.begin(), in.end());
  if (!op.prologue.empty()) {
    ABSL_ASSIGN_OR_RETURN(out, Infer(op::Map{op.prologue}, in));
  }
  if (out.size() > 1)
    return Invalid("only a prologue can take several operands");
  if (op.prologue.Uses(Fn::kStochasticCast) ||
      op.epilogue.Uses(Fn::kStochasticCast))
    return Invalid("only a map can hold a stochastic cast");
  ABSL_RETURN_IF_ERROR(CheckCombiner(op.fn, out[0].dtype));
  ABSL_RETURN_IF_ERROR(CheckAxes(op.axes, out[0].shape));
  for (const int64_t axis : op.axes) out[0].shape[axis] = 1;
  return op.epilogue.empty() ? out : Infer(op::Map{op.epilogue}, out);
}

Result Infer(const op::Window& op, Operands in) {
  ABSL_RETURN_IF_ERROR(CheckCombiner(op.fn, in[0].dtype));
  TensorType out = in[0];
  if (op.sizes.size() != out.rank() || op.strides.size() != out.rank() ||
      op.dilations.size() != out.rank()) {
    return Invalid("a window needs a size, a stride and a dilation for each ",
                   "axis of ", in[0]);
  }
  ABSL_RETURN_IF_ERROR(CheckShape(op.sizes));
  for (int i = 0; i < out.rank(); ++i) {
    // An empty batch stays empty.
    if (out.shape[i] == 0 && op.sizes[i] == 1 && op.strides[i] == 1) continue;
    const ConvAxis axis{.kernel = {.dilation = op.dilations[i]},
                        .output = {.stride = op.strides[i]}};
    ABSL_ASSIGN_OR_RETURN(out.shape[i],
                          axis.OutputSize(out.shape[i], op.sizes[i]));
  }
  return Types{out};
}

Result Infer(const op::Scan& op, Operands in) {
  ABSL_RETURN_IF_ERROR(CheckCombiner(op.fn, in[0].dtype));
  ABSL_RETURN_IF_ERROR(CheckAxes({op.axis}, in[0].shape));
  return Types{in[0]};
}

Result Infer(const op::Sort& op, Operands in) {
  ABSL_RETURN_IF_ERROR(CheckAxes({op.axis}, in[0].shape));
  return Types{in[0], {DType::kI64, in[0].shape}};
}

Result Infer(const op::Custom& op, Operands in) {
  auto rows = [](const TensorType& type) {
    return DimSpan(type.shape).first(type.rank() - 1);
  };
  for (const TensorType& one : in) {
    if (!IsFloat(one.dtype) || BitsOf(one.dtype) > 32 || one.rank() == 0 ||
        one.shape.back() == 0 || rows(one) != rows(in[0])) {
      return Invalid(
          "a vertex takes floats of up to 32 bits, with the same "
          "rows and none of them empty, not (",
          absl::StrJoin(in, ", "), ")");
    }
  }
  if (op.width < 1) return Invalid("a vertex can't make rows of ", op.width);
  return Types{{in[0].dtype, Join({rows(in[0]), {op.width}})}};
}

Result Infer(const op::Pack& op, Operands in) {
  const DType scales = op.scales.type;
  if (!IsFloat(in[0].dtype) || BitsOf(in[0].dtype) > 32 ||
      (op.format == Packing::kFp8 ? !IsFp8(op.codes)
                                  : op.codes != CodeType(op.format)) ||
      (IsInteger(op.format) ? scales != DType::kF32 && !IsHalf(scales)
                            : scales != DType::kF8E8M0)) {
    return Invalid("cannot pack ", in[0], " as ", NameOf(op.format), " in ",
                   op.codes, " with scales of ", scales);
  }
  ABSL_RETURN_IF_ERROR(
      Unpacking::Of(op.format, op.codes, op.scales, DType::kF32)
          .Verify(in[0].rank()));
  return Types{{op.codes, in[0].shape},
               {scales, GroupedShape(in[0].shape, op.scales.groups)}};
}

absl::Status CheckPacked(const Unpacking& how, const TensorType& codes,
                         Operands grouped) {
  ABSL_RETURN_IF_ERROR(how.Verify(codes.rank()));
  Types expected;
  for (const auto& [type, groups] : how.operands())
    expected.push_back({type, GroupedShape(codes.shape, groups)});
  ABSL_RETURN_IF_ERROR(Expect("the codes", {codes}, {{how.from, codes.shape}}));
  return Expect("the scales and zero points", grouped, expected);
}

Result Infer(const op::Unpack& op, Operands in) {
  ABSL_RETURN_IF_ERROR(CheckPacked(op.how, in[0], in.subspan(1)));
  return Types{{op.how.to, in[0].shape}};
}

Result InferProduct(Dims shape, const Expr& epilogue, const Unpackings& unpack,
                    Operands in) {
  if (in.size() < 2 + unpack.count())
    return Invalid("some scales or zero points are missing");
  for (const size_t i : {0, 1}) {
    if (const std::optional<Unpacking>& how = unpack[i])
      ABSL_RETURN_IF_ERROR(CheckPacked(*how, in[i], unpack.GroupedIn(in, i)));
  }
  const DType a = unpack.TypeOf(0, in[0].dtype);
  const DType b = unpack.TypeOf(1, in[1].dtype);
  if (a == DType::kI32 &&
      unpack.input.has_value() != unpack.weights.has_value())
    return Invalid("of integers, both operands must be packed, or neither");
  const bool may_differ = IsFp8(a) && IsFp8(b);
  ABSL_RETURN_IF_ERROR(ResultOf(Fn::kMul, {a, may_differ ? a : b}, a).status());
  ABSL_RETURN_IF_ERROR(ResultOf(Fn::kMul, {b, b}, b).status());
  if (epilogue.Uses(Fn::kStochasticCast))
    return Invalid("an epilogue can't hold a stochastic cast");
  Types args = {{ProductType(a), std::move(shape)}};
  std::ranges::copy(unpack.EpilogueIn(in), std::back_inserter(args));
  if (!epilogue.empty()) return Infer(op::Map{epilogue}, args);
  if (args.size() > 1) return Invalid("there are operands for no epilogue");
  return args;
}

Result Infer(const op::Conv& op, Operands in) {
  const Dims& input = in[0].shape;
  const Dims& weight = in[1].shape;
  if (input.size() != op.axes.size() + 2 || weight.size() != input.size()) {
    return Invalid("the input ", in[0], " and the weight ", in[1],
                   " must both have rank ", op.axes.size() + 2);
  }
  if (op.groups < 1 || weight[0] % op.groups != 0 ||
      input[1] % op.groups != 0) {
    return Invalid(op.groups, " groups do not divide ", input[1], " input and ",
                   weight[0], " output channels");
  }
  if (weight[1] != input[1] / op.groups) {
    return Invalid("the weight has ", weight[1],
                   " input channels, but the input has ", input[1] / op.groups,
                   op.groups > 1 ? " in each group" : "");
  }
  Dims shape = {input[0], weight[0]};
  for (size_t i = 0; i < op.axes.size(); ++i) {
    ABSL_ASSIGN_OR_RETURN(shape.emplace_back(),
                          op.axes[i].OutputSize(input[i + 2], weight[i + 2]));
  }
  return InferProduct(std::move(shape), op.epilogue, op.unpack, in);
}

Result Infer(const op::Matmul& op, Operands in) {
  const Dims& a = in[0].shape;
  const Dims& b = in[1].shape;
  if (a.size() != 3 || b.size() != 3 || a[0] != b[0] || a[2] != b[1]) {
    return Invalid("cannot multiply ", in[0], " by ", in[1]);
  }
  return InferProduct({a[0], a[1], b[2]}, op.epilogue, op.unpack, in);
}

Result Infer(const op::Attend& op, Operands in) {
  const auto& [type, keys] = in[1];
  if (!IsFloat(type) || keys.size() != 4 || in[0].rank() != 4 || keys[2] == 0 ||
      in[0].shape[2] % keys[2] != 0 || op.window.value_or(1) < 1)
    return Invalid("the queries ", in[0], " can't attend to the keys ", in[1]);
  ABSL_RETURN_IF_ERROR(
      Expect("the operands", in,
             {{type, {keys[0], keys[1], in[0].shape[2], keys[3]}},
              in[1],
              in[1],
              {DType::kI64, {keys[0]}},
              ScalarOf(DType::kI64)}));
  return Types{in[0]};
}

template <UnaryView View>
Result Infer(const View& op, Operands in) {
  if constexpr (std::is_same_v<View, op::Pad>) {
    if (op.value.type != in[0].dtype) {
      return Invalid("cannot pad ", in[0], " with ", op.value.type);
    }
  }
  ABSL_ASSIGN_OR_RETURN(Dims shape, ViewShape(op, in[0].shape));
  return Types{{in[0].dtype, std::move(shape)}};
}

Types WindowTypes(const Tiling& tiling, DType dtype) {
  Types types;
  for (const Box& box : tiling.windows()) types.push_back({dtype, box.sizes});
  return types;
}

Result Infer(const op::Concat& op, Operands in) {
  ABSL_RETURN_IF_ERROR(
      Expect("the parts", in, WindowTypes(op.tiling, in[0].dtype)));
  return Types{{in[0].dtype, op.tiling.shape()}};
}

Result Infer(const op::Split& op, Operands in) {
  if (in[0].shape != op.tiling.shape() || op.tiling.windows().empty()) {
    return Invalid("the windows do not cover ", in[0]);
  }
  return WindowTypes(op.tiling, in[0].dtype);
}

Result Infer(const op::Gather&, Operands in) {
  if (in[0].rank() != 3 || in[1].rank() != 2 || in[1].dtype != DType::kI64 ||
      in[0].shape[0] != in[1].shape[0]) {
    return Invalid("cannot index the table ", in[0], " with ", in[1]);
  }
  if (in[0].shape[1] == 0 && in[1].elements() > 0) {
    return Invalid("every index is out of range: the axis is empty");
  }
  return Types{{in[0].dtype, {in[0].shape[0], in[1].shape[1], in[0].shape[2]}}};
}

Result Infer(const op::Scatter& op, Operands in) {
  if (op.fn) ABSL_RETURN_IF_ERROR(CheckCombiner(*op.fn, in[0].dtype));
  ABSL_ASSIGN_OR_RETURN(const Types rows, Infer(op::Gather(), in));
  ABSL_RETURN_IF_ERROR(Expect("the updates", in.subspan(2), rows));
  return Types{in[0]};
}

Result Infer(const op::Receive&, Operands in) {
  if (in[0].rank() == 0 || in[1] != ScalarOf(DType::kI64)) {
    return Invalid("cannot choose a slot of ", in[0], " with ", in[1]);
  }
  return Types{{in[0].dtype, {in[0].shape.begin() + 1, in[0].shape.end()}}};
}

Result Infer(const op::Send&, Operands in) {
  ABSL_ASSIGN_OR_RETURN(const Types slot, Infer(op::Receive(), in));
  ABSL_RETURN_IF_ERROR(Expect("the values", in.subspan(2), slot));
  return Types{in[0]};
}

Result Infer(const op::Remote&, Operands in) { return Types{in[0]}; }

Result Infer(const op::Pick& op, Operands in) {
  ABSL_RETURN_IF_ERROR(CheckShape(op.shape));
  Types expected(in.size(), in[1]);
  expected[0] = ScalarOf(DType::kI64);
  ABSL_RETURN_IF_ERROR(Expect("the operands", in, expected));
  if (Product(op.shape) == 0 || in[1].elements() % Product(op.shape) != 0)
    return Invalid(in[1], " has no slots of ", ToString(op.shape));
  return Types{{in[1].dtype, op.shape}};
}

Result Infer(const op::Blank& op, Operands) { return Types{op.type}; }

Result Infer(const op::Load& op, Operands in) {
  ABSL_RETURN_IF_ERROR(
      Expect("the indices", in.subspan(1),
             Types(op.slicings.size(), ScalarOf(DType::kI64))));
  ABSL_ASSIGN_OR_RETURN(Dims shape, SlicedShape(op.slicings, in[0].shape));
  return Types{{in[0].dtype, std::move(shape)}};
}

Result Infer(const op::Store& op, Operands in) {
  Types rest(in.begin() + 1, in.end());
  rest[0] = in[0];
  ABSL_ASSIGN_OR_RETURN(const Types slice, Infer(op::Load{op.slicings}, rest));
  ABSL_RETURN_IF_ERROR(Expect("the values", in.subspan(1, 1), slice));
  return Types{in[0]};
}

Result Infer(const op::StoreRows&, Operands in) {
  const int64_t width = in[2].rank() == 3 ? in[2].shape[2] : 0;
  if (width == 0 || in[0].elements() % width != 0)
    return Invalid(in[0], " has no such rows as ", in[2]);
  const TensorType table{in[0].dtype, {1, in[0].elements() / width, width}};
  ABSL_RETURN_IF_ERROR(Infer(op::Scatter(), {table, in[1], in[2]}).status());
  return Types{in[0]};
}

Result Infer(const op::AllToAll& op, Operands in) {
  if (op.peers < 1 || op.stride < 1)
    return Invalid("the peers and their stride must be at least 1");
  if (in[0].rank() == 0 || (in[0].shape[0] != op.peers && in[0].shape[0] != 1))
    return Invalid(in[0], " has no slice for each of ", op.peers, " peers");
  TensorType result = in[0];
  result.shape[0] = op.peers;
  return Types{result};
}

Result Infer(const op::Put&, Operands) { return Types{}; }

Result Infer(const op::Get& op, Operands) { return Types{op.type}; }

// What `body` gives when it is called with `args`.
Result Call(const GraphRef& body, Operands args) {
  if (body == nullptr) return Invalid("a body is missing");
  Types inputs;
  for (const ValueId input : body->inputs())
    inputs.push_back(body->type(input));
  ABSL_RETURN_IF_ERROR(Expect("the body's inputs", inputs, args));
  Types outputs;
  for (const Output& output : body->outputs()) {
    outputs.push_back(body->type(output.value));
  }
  return outputs;
}

Result Infer(const op::If& op, Operands in) {
  ABSL_RETURN_IF_ERROR(
      Expect("the conditions", in.first(1), {ScalarOf(DType::kBool)}));
  ABSL_ASSIGN_OR_RETURN(Types yes, Call(op.then_body, in.subspan(1)));
  ABSL_ASSIGN_OR_RETURN(const Types no, Call(op.else_body, in.subspan(1)));
  ABSL_RETURN_IF_ERROR(Expect("the else branch's outputs", no, yes));
  return yes;
}

Result Infer(const op::Loop& op, Operands in) {
  ABSL_RETURN_IF_ERROR(
      Expect("the conditions", in.first(1), {ScalarOf(DType::kBool)}));
  if (op.trips && (*op.trips < 0 || *op.trips > kMaxLoopTrips)) {
    return Invalid("a loop runs 0 to ", kMaxLoopTrips, " times, not ",
                   *op.trips);
  }
  Types args(in.begin(), in.end());
  args[0] = ScalarOf(DType::kI64);
  ABSL_ASSIGN_OR_RETURN(const Types out, Call(op.body, args));
  ABSL_RETURN_IF_ERROR(Expect("the body's outputs", out,
                              in.subspan(0, std::max<size_t>(out.size(), 1))));
  return Types(out.begin() + 1, out.end());
}

Result Infer(const op::Compress& op, Operands in) {
  ABSL_RETURN_IF_ERROR(CheckAxes({op.axis}, in[0].shape));
  ABSL_RETURN_IF_ERROR(Expect("the conditions", in.subspan(1),
                              {{DType::kBool, {in[0].shape[op.axis]}}}));
  return Types{in[0]};
}

Result Infer(const op::Unique& op, Operands in) {
  ABSL_RETURN_IF_ERROR(CheckAxes({op.axis}, in[0].shape));
  const TensorType list{DType::kI64, {in[0].shape[op.axis]}};
  return Types{in[0], list, list, list};
}

Result Infer(const op::NonMaxSuppression&, Operands in) {
  const Dims& scores = in[1].shape;
  if (scores.size() != 3) return Invalid("the scores ", in[1], " need rank 3");
  ABSL_RETURN_IF_ERROR(Expect("the operands", in,
                              {{DType::kF32, {scores[0], scores[2], 4}},
                               {DType::kF32, scores},
                               ScalarOf(DType::kI64),
                               ScalarOf(DType::kF32),
                               ScalarOf(DType::kF32)}));
  return Types{{DType::kI64, {in[1].elements(), 3}}};
}

}  // namespace

Result InferTypes(const OpAttrs& attrs, Operands operands) {
  auto infer = [&]<typename T>(const T& op) -> Result {
    const auto [fewest, more] = kArity<T>;
    if (operands.size() < fewest || (operands.size() > fewest && !more)) {
      return Invalid(T::kName, " takes ", fewest, more ? " or more" : "",
                     " operands, not ", operands.size());
    }
    return Infer(op, operands);
  };
  ABSL_ASSIGN_OR_RETURN(Types types, std::visit(infer, attrs));
  for (const TensorType& type : types)
    ABSL_RETURN_IF_ERROR(CheckShape(type.shape));
  return types;
}

}  // namespace tilewright
