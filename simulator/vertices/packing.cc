// The vertices that make block floats, and that unpack any codes.

#include <algorithm>
#include <bit>

#include "simulator/kernels/dispatch.h"
#include "simulator/vertices/lanes.h"
#include "simulator/vertices/unpacker.h"
#include "simulator/vertices/vertices.h"

namespace tilewright {
namespace {

constexpr int kFractionBits = 23;

uint8_t ExponentOf(float value) {
  return std::bit_cast<uint32_t>(value) >> kFractionBits;
}

}  // namespace

void Run(const vertex::Pack& pack, const VertexCall& call) {
  const Operand& input = call.inputs[0];
  const Operand& codes = call.outputs[0];
  const Operand& scales = call.outputs[1];
  Scratch& scratch = call.scratch;
  // The scales lie in the same order of axes.
  const Dims& dense = codes.geometry->dense;
  const int64_t count = input.elements();
  const auto* values = LanesOf<float>(input, DenseForm(input, dense), scratch);
  auto* shared = scratch.Array<uint8_t>(scales.elements());
  std::fill_n(shared, scales.elements(), 0);
  const int64_t length = input.sizes()[pack.axis];
  const int64_t inner = dense[pack.axis];
  // Calls visit(element, its group's exponent).
  auto each = [&](auto visit) {
    uint8_t* group = shared;
    for (int64_t line = 0; line < count; line += length * inner) {
      for (int64_t at = 0; at < length;
           at += kBlockFloatGroup, group += inner) {
        const int64_t first = line + at * inner;
        const int64_t size = std::min(kBlockFloatGroup, length - at);
        for (int64_t k = 0; inner == 1 && k < size; ++k)
          visit(first + k, *group);
        for (int64_t k = 0; inner > 1 && k < size; ++k) {
          for (int64_t i = 0; i < inner; ++i)
            visit(first + k * inner + i, group[i]);
        }
      }
    }
  };
  each([&](int64_t i, uint8_t& most) {
    most = std::max(most, ExponentOf(values[i]));
  });
  auto* exponents = scratch.Array<uint8_t>(count);
  each([&](int64_t i, uint8_t most) { exponents[i] = most; });
  auto* units = scratch.Array<float>(count);
  BestKernels().to_block_units(values, exponents, BitsOf(codes.dtype()) - 1,
                               units, count);
  auto* lanes = scratch.Array<int64_t>(count);
  BestKernels().round(units, units, units, count);
  BestKernels().floats_to_integers(units, /*adds=*/false, lanes, count);
  StoreLanes(lanes, dense, codes, scratch);
  DenseForm(scales, scales.geometry->dense)
      .Write(reinterpret_cast<const std::byte*>(shared), scales);
}

BoundVertex Bind(const vertex::Unpack& unpack, const VertexCall& like) {
  return [unpacker = Unpacker(unpack.how, like.inputs[0],
                              like.inputs.subspan(1))](const VertexCall& call) {
    const Operand& output = call.outputs[0];
    const float* values =
        unpacker.Run(call.inputs[0], call.inputs.subspan(1), call.scratch);
    const void* lanes = values;
    if (!IsFloat(output.dtype())) {
      auto* integers = call.scratch.Array<int64_t>(output.elements());
      BestKernels().floats_to_integers(values, /*adds=*/false, integers,
                                       output.elements());
      lanes = integers;
    }
    StoreLanes(lanes, RowMajorStrides(output.sizes()), output, call.scratch);
    return absl::OkStatus();
  };
}

}  // namespace tilewright
