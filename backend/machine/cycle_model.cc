#include "backend/machine/cycle_model.h"

#include <algorithm>
#include <bit>

#include "absl/functional/overload.h"
#include "absl/log/check.h"
#include "backend/target.h"
#include "ir/vertex_registry.h"
#include "support/arithmetic.h"

namespace tilewright {
namespace {

// How many elements one instruction works on.
int64_t Lanes(const Target& target, DType type) {
  if (target.vector().has_lanes()) return target.vector().lanes();
  if (!IsFloat(type) || type == DType::kF64) return 1;
  return std::max<int64_t>(
      1, target.vector_bytes() / std::max<int64_t>(2, BytesOf(type)));
}

// By default their unit is half as wide: one f32 or two f16 on an IPU.
int64_t SpecialLanes(const Target& target, DType type) {
  return target.vector().has_special_lanes() ? target.vector().special_lanes()
                                             : CeilDiv(Lanes(target, type), 2);
}

// Registers have 32 bits, so wider types take several instructions.
int64_t Slowdown(const Target& target, DType type) {
  if (type == DType::kF64) return target.emulated_instructions();
  return BytesOf(type) == 8 ? 2 : 1;
}

// One worker's instructions to apply `fn` to `elements` values.
int64_t Instructions(const Target& target, Fn fn, DType type,
                     int64_t elements) {
  switch (fn) {
    case Fn::kConst:
    case Fn::kBitcast:
      return 0;
    case Fn::kArg:
      return CeilDiv(PackedBytes(type, elements),
                     target.load_bytes_per_cycle());
    case Fn::kDiv:
    case Fn::kSqrt:
    case Fn::kExp:
    case Fn::kLog:
    case Fn::kSigmoid:
    case Fn::kTanh:
      return CeilDiv(elements, SpecialLanes(target, type)) *
             target.special_function_instructions() * Slowdown(target, type);
    case Fn::kRem:
    case Fn::kPow:
    case Fn::kExpm1:
    case Fn::kLog1p:
    case Fn::kErf:
    case Fn::kSin:
    case Fn::kCos:
    case Fn::kTan:
    case Fn::kAsin:
    case Fn::kAcos:
    case Fn::kAtan:
    case Fn::kSinh:
    case Fn::kCosh:
    case Fn::kAsinh:
    case Fn::kAcosh:
    case Fn::kAtanh:
      // These are polynomials, in ordinary vector instructions.
      return CeilDiv(elements, Lanes(target, type)) *
             target.library_function_instructions() * Slowdown(target, type);
    default:
      return CeilDiv(elements, Lanes(target, type)) * Slowdown(target, type);
  }
}

// Workers issue in turn, so a tile takes as long as its busiest worker's
// instructions times the number of workers.
int64_t VertexCycles(const Target& target, int64_t instructions) {
  return target.vertex_launch_cycles() +
         target.workers() * (target.loop_setup_instructions() + instructions);
}

// One worker's instructions for its share of an expression, with the store.
int64_t ExprInstructions(const Target& target, const Expr& expr,
                         int64_t elements) {
  const int64_t share = CeilDiv(elements, target.workers());
  int64_t total = Instructions(target, Fn::kArg, expr.type(), share);
  // Keys and counters stand for the hardware's generator, which needs neither.
  // It gives a vector of random numbers at once, and rounds stochastically
  // free.
  const bool is_rounding = expr.Uses(Fn::kStochasticCast);
  const bool has_keys = is_rounding || expr.Uses(Fn::kRandom);
  for (const Instruction& step : expr.code) {
    if (has_keys && step.type == DType::kU64 &&
        (is_rounding || step.fn != Fn::kRandom))
      continue;
    const DType from = expr.code[step.operands[0]].type;
    // Lanes hold any float widened, so loads and stores do the casting.
    if (target.vector().has_lanes() && step.fn == Fn::kCast && IsFloat(from) &&
        IsFloat(step.type))
      continue;
    // A comparison runs at the rate of its operands, and so does a cast from
    // floats to quantised integers.
    const bool quantises = step.fn == Fn::kCast && IsFloat(from) &&
                           IsInteger(step.type) && BitsOf(step.type) <= 8;
    const DType type =
        quantises || (step.type == DType::kBool && Info(step.fn).operands > 0)
            ? from
            : step.type;
    total += Instructions(target, step.fn,
                          has_keys && type == DType::kU64 ? DType::kF32 : type,
                          share);
  }
  return total;
}

// One worker's instructions to turn its share of `elements` codes into `to`.
int64_t UnpackInstructions(const Target& target, const Unpacking& how, DType to,
                           int64_t elements) {
  const int64_t share = CeilDiv(elements, target.workers());
  // A cast, and as needed a mask for codes that share bytes, a subtraction and
  // a multiplication. A group's scale stays in a register.
  const int64_t steps = 1 + (BitsOf(how.from) < 8 ? 1 : 0) +
                        (how.zeros || how.zero != 0 ? 1 : 0) +
                        (how.scales || how.scale != Unpacking().scale ? 1 : 0);
  return Instructions(target, Fn::kArg, how.from, share) +
         steps * Instructions(target, Fn::kMul, to, share) +
         Instructions(target, Fn::kArg, to, share);
}

// A vertex whose loads and stores do the converting.
int64_t ConvertCycles(const Target& target, DType from, DType to,
                      int64_t elements) {
  const int64_t share = CeilDiv(elements, target.workers());
  return VertexCycles(target, Instructions(target, Fn::kArg, from, share) +
                                  Instructions(target, Fn::kArg, to, share));
}

// Types with no mode of their own are held against the slowest mode.
double PeakOf(const Target& target, const MatrixUse& use) {
  if (use.mode != nullptr)
    return static_cast<double>(use.mode->macs_per_cycle()) /
           static_cast<double>(use.passes);
  if (target.matrix_modes().empty())
    return static_cast<double>(Lanes(target, DType::kF32));
  return static_cast<double>(
      std::ranges::min(target.matrix_modes(), {}, &MatrixMode::macs_per_cycle)
          .macs_per_cycle());
}

VertexCost ConvCost(const Target& target, const vertex::Conv& conv,
                    const TensorType& input, const TensorType& weights,
                    const TensorType& output) {
  const DimSpan shape = weights.shape;
  const size_t axes = conv.strides.size();
  ConvWork work{
      .groups = shape[axes], .in = shape[axes + 1], .out = shape[axes + 2]};
  work.rows = output.elements() / (work.groups * work.out);
  work.kernel_rows = axes > 0 ? shape[0] : 1;
  work.kernel_rest = Product(shape.first(axes)) / work.kernel_rows;
  work.runs = RunsOf(DimSpan(output.shape).subspan(1, axes + 1),
                     work.kernel_rows * work.kernel_rest);
  work.inputs = input.elements();
  const DType type = conv.unpack.TypeOf(1, weights.dtype);
  const ConvTimer timer(target, conv.method, type, conv.partials,
                        conv.merged_groups, conv.unpack, conv.passes);
  const double peak =
      std::max(timer.macs_per_cycle(),
               PeakOf(target, MatrixUseOf(target, type, conv.partials,
                                          conv.unpack, conv.passes)));
  return {
      timer.Cycles(work) + timer.FinishCycles(conv.epilogue, output.elements()),
      work.macs(), static_cast<double>(work.macs()) / peak};
}

int64_t CustomCycles(const Target& target, const vertex::Custom& custom,
                     absl::Span<const TensorType> inputs,
                     const TensorType& output) {
  // Sums over a whole program must not overflow, whatever the formula gives.
  constexpr int64_t kMostCycles = int64_t{1} << 40;
  // The program's verifier refuses a vertex that is not registered.
  const absl::StatusOr<const CustomVertex*> vertex = FindVertex(custom.name);
  const int64_t own =
      vertex.ok() ? (*vertex)->cycles(
                        target, {inputs, output, NumbersOf(custom.parameters)})
                  : 0;
  return target.vertex_launch_cycles() +
         std::clamp<int64_t>(own, 0, kMostCycles);
}

}  // namespace

int64_t RunsOf(DimSpan rows, int64_t taps) {
  return taps == 1 ? 1 : Product(rows) / std::ranges::max(rows);
}

ConvTimer::ConvTimer(const Target& target, ConvMethod method, DType input,
                     DType partials, int64_t merged_groups,
                     const Unpackings& unpack, int64_t passes)
    : target_(target),
      method_(method),
      input_(input),
      partials_(partials),
      unpack_(unpack),
      use_(method == ConvMethod::kMatrix
               ? MatrixUseOf(target, input, partials, unpack, passes)
               : VectorUseOf(input, unpack)),
      macs_per_cycle_(static_cast<double>(Lanes(target, use_.unpacked)) /
                      static_cast<double>(Slowdown(target, use_.unpacked))) {
  if (method == ConvMethod::kMatrix) {
    CHECK(use_.mode != nullptr);
    matrix_.emplace(target, use_, unpack, partials, merged_groups);
    macs_per_cycle_ = PeakOf(target, use_);
  } else if (method == ConvMethod::kDepthwise) {
    macs_per_cycle_ = static_cast<double>(target.depthwise_macs_per_cycle());
  }
}

int64_t ConvTimer::fixed_cycles() const {
  return matrix_ ? matrix_->fixed_cycles() : VertexCycles(target_, 0);
}

int64_t ConvTimer::FinishCycles(const Expr& epilogue, int64_t elements) const {
  // The matrix unit can only store partials, so a second loop reads them back.
  const bool is_cast = epilogue.code.size() <= 1;
  if (method_ != ConvMethod::kMatrix ||
      (is_cast && epilogue.type() == partials_))
    return EpilogueCycles(target_, epilogue, elements);
  const int64_t share = CeilDiv(elements, target_.workers());
  const DType sums = is_cast         ? epilogue.type()
                     : IsFp8(input_) ? partials_
                                     : input_;
  int64_t instructions = target_.loop_setup_instructions() +
                         ExprInstructions(target_, epilogue, elements);
  if (sums != partials_) {
    instructions += Instructions(target_, Fn::kArg, partials_, share);
  }
  return target_.workers() * instructions;
}

int64_t ConvTimer::UnpackedChannels(int64_t in) const {
  if (use_.reads[0]) return 0;
  return method_ == ConvMethod::kMatrix ? std::min(in, use_.mode->block_in())
                                        : in;
}

int64_t ConvTimer::UnpackCycles(const ConvWork& work) const {
  const std::array elements = {work.inputs, work.macs() / work.rows};
  int64_t instructions = 0;
  for (const size_t i : {0, 1}) {
    const std::optional<Unpacking>& how = unpack_[i];
    if (!how || use_.reads[i]) continue;
    instructions +=
        target_.loop_setup_instructions() +
        UnpackInstructions(target_, *how, use_.unpacked, elements[i]);
  }
  return target_.workers() * instructions;
}

int64_t ConvTimer::Cycles(const ConvWork& work) const {
  if (!unpack_.input && !unpack_.weights) return MultiplyCycles(work);
  const int64_t cycles = MultiplyCycles(work) + UnpackCycles(work);
  if (use_.exact_terms == 0) return cycles;
  // Each time, a loop loads the f32 sums, casts them and stores them. After the
  // first, it also loads the i32 sums so far and adds them.
  const int64_t times =
      CeilDiv(work.in * work.kernel_rows * work.kernel_rest, use_.exact_terms);
  const int64_t share =
      CeilDiv(work.rows * work.groups * work.out, target_.workers());
  const int64_t move = Instructions(target_, Fn::kArg, DType::kI32, share);
  return cycles +
         target_.workers() *
             (times * (target_.loop_setup_instructions() + 2 * move +
                       Instructions(target_, Fn::kCast, DType::kF32, share)) +
              (times - 1) *
                  (move + Instructions(target_, Fn::kAdd, DType::kI32, share)));
}

int64_t ConvTimer::MultiplyCycles(const ConvWork& work) const {
  if (matrix_) return matrix_->Cycles(work);
  const int64_t workers = target_.workers();
  const int64_t taps = work.kernel_rows * work.kernel_rest;
  if (method_ == ConvMethod::kDepthwise) {
    const int64_t vectors =
        work.rows * CeilDiv(work.groups, target_.depthwise_macs_per_cycle());
    return VertexCycles(target_, CeilDiv(vectors, workers) *
                                     (taps + target_.sum_setup_instructions()));
  }
  if (method_ == ConvMethod::kDot) {
    const int64_t sums = work.rows * work.groups * work.out;
    const int64_t per_tap =
        Instructions(target_, Fn::kMul, use_.unpacked, work.in);
    // One more instruction for each tap's pointers.
    return VertexCycles(
        target_, CeilDiv(sums, workers) *
                     (taps * (per_tap + 1) + target_.sum_setup_instructions()));
  }
  // An outer product. One more instruction loads each row's factor.
  const int64_t per_row =
      Instructions(target_, Fn::kMul, use_.unpacked, work.out) + 1;
  return VertexCycles(target_,
                      CeilDiv(work.rows * work.groups * per_row, workers));
}

// An epilogue that only stores the result is part of the vertex's own loop.
int64_t EpilogueCycles(const Target& target, const Expr& epilogue,
                       int64_t elements) {
  if (epilogue.code.size() <= 1) return 0;
  return target.workers() * ExprInstructions(target, epilogue, elements);
}

int64_t LoopCycles(const Target& target, Fn fn, DType type, int64_t elements) {
  return VertexCycles(
      target,
      Instructions(target, fn, type, CeilDiv(elements, target.workers())));
}

int64_t ReduceCycles(const Target& target, Fn fn, const Expr& prologue,
                     const TensorType& block, int64_t outputs) {
  const int64_t elements = block.elements();
  // The accumulators are f32, so a sum of 16-bit floats needs no cast.
  const bool only_widens = prologue.is_cast() && IsHalf(block.dtype) &&
                           prologue.type() == DType::kF32;
  if (prologue.empty() || only_widens)
    return LoopCycles(target, fn, block.dtype, elements + outputs);
  // The terms are not stored, and the first load pairs with the sum as above.
  const int64_t share = CeilDiv(elements, target.workers());
  return LoopCycles(target, fn, prologue.type(), elements + outputs) +
         target.workers() *
             (ExprInstructions(target, prologue, elements) -
              Instructions(target, Fn::kArg, prologue.type(), share) -
              Instructions(target, Fn::kArg, block.dtype, share));
}

VertexCost CostOf(const Target& target, const Vertex& vertex,
                  absl::Span<const TensorType> inputs,
                  const TensorType& output) {
  const int64_t outputs = output.elements();
  auto loop = [&](Fn fn, DType type, int64_t elements) {
    return VertexCost{LoopCycles(target, fn, type, elements)};
  };
  // An index takes a load, a range check and an address.
  auto indexing = [&](const TensorType& indices) {
    return RoundUp(3 * indices.elements(), target.workers());
  };
  return std::visit(
      absl::Overload(
          [&](const vertex::Map& map) {
            return VertexCost{VertexCycles(
                target, ExprInstructions(target, map.expr, outputs))};
          },
          [&](const vertex::Iota&) {
            return loop(Fn::kAdd, output.dtype, outputs);
          },
          [&](const vertex::Reduce& reduce) {
            return VertexCost{ReduceCycles(target, reduce.fn, reduce.prologue,
                                           inputs[0], outputs) +
                              EpilogueCycles(target, reduce.epilogue, outputs)};
          },
          [&](const vertex::Window& window) {
            return loop(window.fn, output.dtype,
                        outputs * (Product(window.sizes) + 1));
          },
          [&](const vertex::Scan& scan) {
            // A line is one worker's, or one lane's, and each element waits for
            // the last.
            const int64_t length = output.shape[scan.axis];
            return VertexCost{VertexCycles(
                target,
                CeilDiv(outputs / length,
                        target.workers() * Lanes(target, DType::kI32)) *
                    length *
                    (2 + Instructions(target, scan.fn, output.dtype, 1)))};
          },
          [&](const vertex::Sort& sort) {
            // A merge sort: each pass compares and moves every value and
            // position.
            const int passes =
                std::bit_width<uint64_t>(output.shape[sort.axis] - 1);
            return loop(Fn::kLt, DType::kI64, 3 * outputs * passes);
          },
          [&](const vertex::Conv& conv) {
            return ConvCost(target, conv, inputs[0], inputs[1], output);
          },
          [&](const vertex::Pack&) {
            return VertexCost{
                ConvertCycles(target, inputs[0].dtype, output.dtype, outputs)};
          },
          [&](const vertex::Unpack& unpack) {
            const Unpacking& how = unpack.how;
            const std::optional<Packing> format = how.block_format();
            return VertexCost{
                format && HasModeFor(target, *format)
                    ? ConvertCycles(target, how.from, how.to, outputs)
                    : VertexCycles(target, UnpackInstructions(
                                               target, how, how.to, outputs))};
          },
          [&](const vertex::Custom& custom) {
            return VertexCost{CustomCycles(target, custom, inputs, output)};
          },
          [&](const vertex::Gather&) {
            return VertexCost{
                LoopCycles(target, Fn::kArg, output.dtype, outputs) +
                indexing(inputs[1])};
          },
          [&](const vertex::Scatter& scatter) {
            // With no values to go by, every update counts as this tile's.
            return VertexCost{LoopCycles(target, scatter.fn.value_or(Fn::kArg),
                                         output.dtype, inputs[1].elements()) +
                              indexing(inputs[0])};
          }),
      vertex);
}

}  // namespace tilewright
