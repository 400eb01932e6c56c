// Compiled for each instruction set, with TW_KERNELS naming the table and with
// Eigen's namespace renamed. Otherwise the linker could keep one build's copy
// of an inline function for all of them. The parts' namespace is unnamed for
// the same reason.

#include "simulator/kernels/kernels.h"

#include "simulator/kernels/conversions.h"
#include "simulator/kernels/elementwise.h"
#include "simulator/kernels/products.h"

#ifndef TW_KERNELS
#define TW_KERNELS kBaselineKernels
#define TW_KERNELS_NAME "baseline"
#endif

namespace tilewright {

constinit const Kernels TW_KERNELS = {
    .name = TW_KERNELS_NAME,
    .matrix = Matrix,
    .matrix_in_halves = MatrixInHalves,
    .depthwise = [](const Args& a) { DepthwiseFrom<kWidest>(a, 0); },
    .add_rows = AddRows,
    .add = Elementwise<Add>,
    .sub = Elementwise<Sub>,
    .mul = Elementwise<Mul>,
    .div = Elementwise<Div>,
    .max = Elementwise<Max>,
    .min = Elementwise<Min>,
    .sqrt = Elementwise<Sqrt>,
    .exp = Elementwise<Exp>,
    .log = Elementwise<Log>,
    .sigmoid = Elementwise<Sigmoid>,
    .tanh = Elementwise<Tanh>,
    .erf = Elementwise<Erf>,
    .round = Elementwise<Round>,
    .less = Less,
    .select = Select,
    .from_half = FromHalf,
    .to_half = ToHalf,
    .round_to_half = RoundToHalf,
    .from_bfloat = FromBfloat,
    .to_bfloat = ToBfloat,
    .to_byte_float = ToByteFloat,
    .from_byte_float = FromByteFloat,
    .to_block_units = ToBlockUnits,
    .repeat = RepeatBy<kWidest>,
    .load_integers = LoadIntegers,
    .store_integers = StoreIntegers,
    .wrap = Wrap,
    .codes_to_floats = CodesToFloats,
    .integers_to_floats = IntegersToFloats,
    .floats_to_integers = FloatsToIntegers,
};

}  // namespace tilewright
