// The kinds of vertex. A vertex is a kernel that one tile runs on blocks in its
// own memory, such as a conv of its strip of an image.
//
// An epilogue is an elementwise expression, such as bias and ReLU, fused in
// before the store. $0 is the vertex's result, rounded to the type that the
// epilogue gives it, and $1 onwards are the vertex's last inputs. Inputs of an
// expression are broadcast along axes of size one.

#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "ir/expr.h"
#include "ir/packing.h"
#include "ir/shape.h"
#include "support/fields.h"

namespace tilewright {

enum class ConvMethod : uint8_t {
  kMatrix,     // Streams rows through blocks of weights in the matrix unit.
  kDepthwise,  // Runs the vector unit across groups of one channel each.
  kDot,        // Runs the vector unit along the input channels.
  kOuter,      // Runs it along the output channels: an outer product.
};

namespace vertex {

struct Map {
  Expr expr;
  TW_FIELDS(Map, expr)
};

// Fills a block of an i64 vector with its own positions.
struct Iota {
  TW_FIELDS(Iota)
};

// Reduces the axes on which the output's block has size one. `fn` may also be
// "or", a bitwise OR that works on any type and takes no epilogue.
struct Reduce {
  Fn fn = Fn::kAdd;
  Expr epilogue;
  // If there is one, it reads all inputs, and its result is what is reduced.
  // The first input is then not broadcast.
  Expr prologue;
  TW_FIELDS(Reduce, fn, epilogue, prologue)
};

// These three do to a block what the ops of the same names do to a tensor.
struct Window {
  Fn fn = Fn::kAdd;
  Dims sizes;
  Dims strides;
  Dims dilations;
  TW_FIELDS(Window, fn, sizes, strides, dilations)
};
struct Scan {
  Fn fn = Fn::kAdd;
  int64_t axis = 0;
  TW_FIELDS(Scan, fn, axis)
};
// Sorts values along with their i64 positions, and outputs both. Ties are
// broken by position.
struct Sort {
  int64_t axis = 0;
  bool descending = false;
  TW_FIELDS(Sort, axis, descending)
};

// Input [batch, field..., group, in] and weights [kernel..., group, in, out]
// give [1, batch, field..., group, out], with no padding. "Field" means the
// spatial axes. Matmuls use this vertex too. Where the partial sums are wider
// than the output, a second output of its shape holds them meanwhile.
//
// A packed operand comes with the scales and zero points of every group that
// its block touches. If the vertex spends instructions on unpacking its input,
// its last output holds the channels that it has unpacked and not yet used.
struct Conv {
  ConvMethod method = ConvMethod::kMatrix;
  Dims strides;
  Dims dilations;  // Of the kernel.
  // Partial sums are rounded to this type after each block of weights.
  DType partials = DType::kF32;
  // Whether to add to the output's contents rather than overwrite them.
  bool accumulate = false;
  Expr epilogue;
  // The matrix unit holds this many groups at once, along a block's diagonal.
  int64_t merged_groups = 1;
  Unpackings unpack;
  // Of a matrix unit that multiplies a few bits at a time. With one, it takes
  // the high bits of both operands. The next passes add the weights' low bits,
  // the input's, and both. Zero is for a product that must be exact.
  int64_t passes = 0;
  TW_FIELDS(Conv, method, strides, dilations, partials, accumulate, epilogue,
            merged_groups, unpack, passes)
};

// Makes block floats: outputs the codes, and an exponent for each run of
// kBlockFloatGroup elements along `axis`, counted from the block's start.
struct Pack {
  int64_t axis = 0;
  TW_FIELDS(Pack, axis)
};

// Takes a block of codes, with its scales and zero points as in Conv.
struct Unpack {
  Unpacking how;
  TW_FIELDS(Unpack, how)
};

// Looks up indices [batch, count] in this tile's rows of a table
// [batch, rows, width]. The result is [1, batch, count, width], with zero bits
// for rows that are on other tiles.
struct Gather {
  int64_t rows = 0;  // In the whole table.
  TW_FIELDS(Gather, rows)
};

// Applies indices and updates to the rows of the table that the output holds.
struct Scatter {
  int64_t rows = 0;
  std::optional<Fn> fn;
  TW_FIELDS(Scatter, rows, fn)
};

// Runs a kernel of ir/vertex_registry.h on blocks of [rows, width].
struct Custom {
  std::string name;
  std::vector<Scalar> parameters;
  TW_FIELDS(Custom, name, parameters)
};

}  // namespace vertex

using Vertex =
    std::variant<vertex::Map, vertex::Iota, vertex::Reduce, vertex::Window,
                 vertex::Scan, vertex::Sort, vertex::Conv, vertex::Gather,
                 vertex::Scatter, vertex::Pack, vertex::Unpack, vertex::Custom>;

// Whether a vertex reads its output before it writes it.
inline bool UpdatesOutput(const Vertex& vertex) {
  const auto* conv = std::get_if<vertex::Conv>(&vertex);
  return conv != nullptr ? conv->accumulate
                         : std::holds_alternative<vertex::Scatter>(vertex);
}

}  // namespace tilewright
