// The problem that the planner solves, and the plan that it answers with. Every
// conv and matmul is put in one form: input [batch, field..., group, in] times
// weights [kernel..., group, in, out] gives [batch, field..., group, out], with
// strides and a dilated kernel but no padding. "Field" means the spatial axes,
// and a "tap" is one position of the kernel.

#pragma once

#include <array>
#include <cstdint>

#include "backend/program/vertex.h"
#include "ir/permutation.h"
#include "ir/shape.h"
#include "lowering/conv/validation.h"

namespace tilewright {

// The three tensors of a problem, as positions in arrays.
enum Port : uint8_t { kInput, kWeights, kOutput };
inline constexpr std::array kOperands = {kInput, kWeights};
inline constexpr std::array kPorts = {kInput, kWeights, kOutput};

struct ConvProblem {
  ConvTypes types;
  // The dimensions, indexed by the functions below. The output's come first, in
  // its order, and those after them are summed over.
  Dims sizes;
  Dims strides;
  Dims dilations;
  // How many of the input's elements along each axis are padding, if any.
  Dims zeros;
  // The axes along which the input skips or reverses what is stored.
  Dims gapped_axes;
  // Whether an operand can be given the layout that the plan prefers.
  std::array<bool, 2> resident = {false, false};
  // Whether it is in remote memory, so that each fetch streams it.
  std::array<bool, 2> remote = {false, false};
  // How many equal problems can share one fetch of an operand.
  std::array<int64_t, 2> sharers = {1, 1};
  // How many later ops fetch each resident operand, and the output.
  std::array<int64_t, 3> readers = {0, 0, 0};
  // The fused elementwise ops that follow the sums, and the bytes of their
  // other operands: per output element, and per channel.
  Expr epilogue;
  int64_t extra_bytes = 0;
  int64_t bias_bytes = 0;
  // How packed operands are read, whose groups are still the op's, and the
  // bytes of scales and zero points that each of their elements has.
  Unpackings unpack;
  std::array<double, 2> group_bytes = {0, 0};
  // By the original problem's ports: if a tensor comes straight from the host
  // or goes there, the order that its axes have there.
  std::array<std::optional<Permutation>, 3> host_orders;
  TW_FIELDS(ConvProblem, types, sizes, strides, dilations, zeros, gapped_axes,
            resident, remote, sharers, readers, epilogue, extra_bytes,
            bias_bytes, unpack, group_bytes, host_orders)

  DType StoredType(Port operand) const {
    const std::optional<Unpacking>& how = unpack[operand];
    return how ? how->from : types.input;
  }
  // What so many elements of an operand take, with their scales.
  int64_t OperandBytes(Port operand, int64_t elements) const {
    return PackedBytes(StoredType(operand), elements) +
           static_cast<int64_t>(static_cast<double>(elements) *
                                group_bytes[operand]);
  }

  int axes() const { return static_cast<int>(strides.size()); }
  int dims() const { return static_cast<int>(sizes.size()); }
  static int batch() { return 0; }
  static int field(int axis) { return 1 + axis; }
  int group() const { return axes() + 1; }
  int out() const { return axes() + 2; }
  int in() const { return axes() + 3; }
  int kernel(int axis) const { return axes() + 4 + axis; }

  Expr Finish() const {
    return epilogue.empty() ? Expr::Identity(types.output) : epilogue;
  }

  // Returns the problem's dimension for each axis of a tensor.
  Dims DimsOf(Port port) const {
    if (port == kOutput) return Range(0, in());
    return port == kInput
               ? Join({Range(0, out()), {in()}})
               : Join({Range(kernel(0), dims()), {group(), in(), out()}});
  }
  // Whether tiles that differ only along `dim` need the same operand.
  bool Repeats(Port operand, int64_t dim) const {
    return operand == kInput ? dim == out() : dim < group();
  }

  // How much of the input along `axis` these many outputs and taps read.
  int64_t InputSpan(int axis, int64_t outputs, int64_t taps) const {
    return (outputs - 1) * strides[axis] + (taps - 1) * dilations[axis] + 1;
  }
  Dims ShapeOf(Port port) const {
    Dims shape = DimsOf(port);
    for (int64_t& dim : shape) dim = sizes[dim];
    for (int axis = 0; port == kInput && axis < axes(); ++axis) {
      shape[field(axis)] =
          InputSpan(axis, sizes[field(axis)], sizes[kernel(axis)]);
    }
    return shape;
  }
};

// The rewrites that restate a problem as an equivalent one, applied in order.
struct ConvForm {
  // Axes whose taps become input channels, as in im2col. They need `flatten`.
  Dims expanded;
  // Axes with one tap become part of the batch.
  bool flatten = false;
  // The input and the weights change places. It needs every axis flattened.
  bool swap = false;
  TW_FIELDS(ConvForm, expanded, flatten, swap)
};

// An operand that several tiles need is stored divided among them, in pieces no
// smaller than this, since each piece adds a copy to every receiver's code.
inline constexpr int64_t kMinHomePiece = 128;

// Each serial piece is a step of the program.
inline constexpr int64_t kMaxSerialSteps = 256;

// How one conv or matmul is spread over the tiles. Each dimension of the
// restated problem is cut into `parallel` parts for different tiles, and each
// tile works through its part in `serial` pieces, one step for each. Cuts fall
// on multiples of `grains`. For example, 64 output channels with parallel 4 and
// serial 2 take four tiles, which each compute 8 channels a step.
struct ConvPlan {
  ConvForm form;
  ConvMethod method = ConvMethod::kMatrix;
  int64_t merged_groups = 1;
  Dims grains;
  Dims parallel;
  Dims serial;
  // The dimensions, starting with the one along which adjacent tiles differ.
  Dims tile_order;
  TW_FIELDS(ConvPlan, form, method, merged_groups, grains, parallel, serial,
            tile_order)
};

}  // namespace tilewright
