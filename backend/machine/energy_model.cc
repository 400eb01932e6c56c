#include "backend/machine/energy_model.h"

#include <algorithm>

#include "backend/machine/matrix_use.h"

namespace tilewright {
namespace {

constexpr double kDramBytePj = 52;
constexpr double kHostMemoryBytePj = 162;

double MacPj(const Target::Energy& each, DType type) {
  if (BitsOf(type) > 16) return each.fp32_mac_pj() * BitsOf(type) / 32;
  if (BitsOf(type) == 16)
    return type == DType::kBF16 ? each.bf16_mac_pj() : each.fp16_mac_pj();
  if (BitsOf(type) == 8)
    return IsFloat(type) ? each.fp8_mac_pj() : each.int8_mac_pj();
  return each.int4_mac_pj();
}

double OperationsIn(const Expr& expr) {
  return static_cast<double>(
      std::ranges::count_if(expr.code, [](const Instruction& one) {
        return one.fn != Fn::kArg && one.fn != Fn::kConst;
      }));
}

// Before the process's scale.
Picojoules EnergyOfMacs(const Target& target, const vertex::Conv& conv,
                        DType stored, double macs) {
  const Target::Energy& each = target.energy();
  const DType type = conv.unpack.TypeOf(0, stored);
  const MatrixUse use =
      conv.method == ConvMethod::kMatrix
          ? MatrixUseOf(target, type, conv.partials, conv.unpack, conv.passes)
          : VectorUseOf(type, conv.unpack);
  const double input_pj = PackedBits(stored) / 8.0 * each.tile_byte_pj();
  if (use.mode == nullptr)
    return {macs * MacPj(each, use.unpacked), macs * input_pj};
  // A pass is a quarter of a 16-bit product. An input is read again for each
  // block of outputs.
  const double pass = HasPasses(target)
                          ? each.bf16_mac_pj() / kExactPasses
                          : MacPj(each, MultipliedType(*use.mode));
  return {macs * pass * static_cast<double>(use.passes),
          macs / static_cast<double>(use.mode->block_out()) * input_pj};
}

}  // namespace

DType MultipliedType(const MatrixMode& mode) {
  const std::optional<Packing> format = ParsePacking(mode.input());
  return format ? CodeType(*format)
                : ParseDType(mode.input()).value_or(DType::kF32);
}

Picojoules EnergyOf(const Target& target, const Vertex& vertex,
                    absl::Span<const TensorType> inputs,
                    const TensorType& output, int64_t macs) {
  const Target::Energy& each = target.energy();
  const auto outputs = static_cast<double>(output.elements());
  auto bytes = static_cast<double>(output.packed_bytes());
  double elements = outputs;
  for (const TensorType& input : inputs) {
    // A gather or a scatter touches only the rows that it is asked for.
    const bool is_table = &input == inputs.data() &&
                          (std::holds_alternative<vertex::Gather>(vertex) ||
                           std::holds_alternative<vertex::Scatter>(vertex));
    if (is_table) continue;
    bytes += static_cast<double>(input.packed_bytes());
    elements = std::max(elements, static_cast<double>(input.elements()));
  }
  Picojoules energy;
  double operations = elements;
  if (const auto* conv = std::get_if<vertex::Conv>(&vertex)) {
    energy =
        EnergyOfMacs(target, *conv, inputs[0].dtype, static_cast<double>(macs));
    operations = outputs * OperationsIn(conv->epilogue);
  } else if (const auto* map = std::get_if<vertex::Map>(&vertex)) {
    operations = outputs * OperationsIn(map->expr);
  } else if (const auto* reduce = std::get_if<vertex::Reduce>(&vertex)) {
    operations = elements * (1 + OperationsIn(reduce->prologue)) +
                 outputs * OperationsIn(reduce->epilogue);
  }
  energy.Add({operations * each.vector_pj(), bytes * each.tile_byte_pj()});
  Picojoules scaled;
  scaled.Add(energy, each.process_scale());
  return scaled;
}

Picojoules EnergyOf(const Target& target, const MovedBytes& bytes) {
  const Target::Energy& each = target.energy();
  const double remote_pj = each.has_remote_byte_pj() ? each.remote_byte_pj()
                           : target.has_memory()     ? kDramBytePj
                                                     : kHostMemoryBytePj;
  // A delivered byte is read at one end, and written at the other.
  return {.tile_memory =
              2 * bytes.delivered * each.tile_byte_pj() * each.process_scale(),
          .network = bytes.hops * each.hop_byte_pj() * each.process_scale(),
          .remote_memory = bytes.remote * remote_pj,
          .links = bytes.linked * each.link_byte_pj()};
}

}  // namespace tilewright
