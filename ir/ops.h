// Defines every op of the IR. An op is a struct of attributes in the OpAttrs
// variant, and code that visits the variant must handle all ops to compile.

#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "ir/conv_axis.h"  // IWYU pragma: export
#include "ir/expr.h"       // IWYU pragma: export
#include "ir/packing.h"
#include "ir/parameter.h"  // IWYU pragma: export
#include "ir/roles.h"      // IWYU pragma: export
#include "ir/views.h"      // IWYU pragma: export
#include "support/fields.h"

namespace tilewright {

class Graph;
using GraphRef = std::shared_ptr<const Graph>;

namespace op {

// A graph's inputs are its input ops, in order.
struct Input {
  static constexpr std::string_view kName = "input";
  std::string name;
  TensorType type;
  InputRole role = InputRole::kFeed;
  TW_FIELDS(Input, name, type, role)
};

struct Constant {
  static constexpr std::string_view kName = "constant";
  Parameter value;
  TW_FIELDS(Constant, value)
};

// The i64 vector 0, 1, ..., size - 1.
struct Iota {
  static constexpr std::string_view kName = "iota";
  int64_t size = 0;
  TW_FIELDS(Iota, size)
};

// Elementwise, over one or more operands of one shape. $i is operand i.
struct Map {
  static constexpr std::string_view kName = "map";
  Expr expr;
  TW_FIELDS(Map, expr)
};

// In Reduce, Window and Scan, `fn` is add, mul, max or min, and low-precision
// floats accumulate in f32. Reduced axes stay, with size one.
struct Reduce {
  static constexpr std::string_view kName = "reduce";
  Fn fn = Fn::kAdd;
  Dims axes;
  // The last pass fuses elementwise work in. If there is a prologue, its result
  // over all operands is what is reduced. An epilogue has only $0, the result.
  Expr prologue;
  Expr epilogue;
  TW_FIELDS(Reduce, fn, axes, prologue, epilogue)
};

// Pooling: reduces every window that lies wholly within the operand. Each list
// has an entry for every axis.
struct Window {
  static constexpr std::string_view kName = "window";
  Fn fn = Fn::kAdd;
  Dims sizes;
  Dims strides;
  Dims dilations;
  TW_FIELDS(Window, fn, sizes, strides, dilations)
};

// The running reduction along an axis, each element included.
struct Scan {
  static constexpr std::string_view kName = "scan";
  Fn fn = Fn::kAdd;
  int64_t axis = 0;
  TW_FIELDS(Scan, fn, axis)
};

// A stable sort, with NaN as the greatest. Gives the values and their i64
// positions in the operand.
struct Sort {
  static constexpr std::string_view kName = "sort";
  int64_t axis = 0;
  bool descending = false;
  TW_FIELDS(Sort, axis, descending)
};

// Runs a vertex of ir/vertex_registry.h on each row. The operands are floats
// that differ only along their last axis, where the result has `width`. It has
// the type of the first.
struct Custom {
  static constexpr std::string_view kName = "custom";
  std::string vertex;
  std::vector<Scalar> parameters;
  int64_t width = 1;
  TW_FIELDS(Custom, vertex, parameters, width)
};

// Input [batch, groups * in, field...] and weight [groups * out, in, kernel...]
// give [batch, groups * out, field...], of the type ProductType(input's).
//
// Input and weight have one type, except that any two fp8 types can be mixed.
//
// An epilogue, here and in Matmul, is a fused Map: $0 is the conv's or matmul's
// result, and $1 onwards are the operands after the first two.
//
// The last pass may fuse an Unpack into either of the first two, which are then
// codes. The types above are those that they unpack to.
struct Conv {
  static constexpr std::string_view kName = "conv";
  int64_t groups = 1;
  std::vector<ConvAxis> axes;
  Expr epilogue;
  Unpackings unpack;
  TW_FIELDS(Conv, groups, axes, epilogue, unpack)
};

// [groups, m, k] and [groups, k, n] give [groups, m, n].
struct Matmul {
  static constexpr std::string_view kName = "matmul";
  Expr epilogue;
  Unpackings unpack;
  TW_FIELDS(Matmul, epilogue, unpack)
};

// Causal attention with a key/value cache, which lasts between runs. Takes
// queries [sequences, tokens, heads, size], keys and values with as many heads
// or fewer, the i64 position of each sequence's first token, and the i64 place
// in the cache of the first sequence. It stores the keys and values, and gives
// what each query makes of those up to its own position.
//
// A pass replaces it by other ops, so it is neither evaluated nor lowered.
struct Attend {
  static constexpr std::string_view kName = "attend";
  std::string cache;  // Programs share a cache by this name.
  Scalar scale;       // Of the scores.
  std::optional<Scalar>
      softcap;  // A score s becomes softcap * tanh(s / softcap).
  std::optional<int64_t> window;  // The most keys that a query sees.
  TW_FIELDS(Attend, cache, scale, softcap, window)
};

// Rounds floats to the nearest values of a format. Gives the codes and the
// scales.
struct Pack {
  static constexpr std::string_view kName = "pack";
  Packing format = Packing::kInt8;
  DType codes = DType::kI8;
  PerGroup scales;
  TW_FIELDS(Pack, format, codes, scales)
};

// Takes codes, and then the scales and zero points that `how` lists. Gives the
// values that they stand for.
struct Unpack {
  static constexpr std::string_view kName = "unpack";
  Unpacking how;
  TW_FIELDS(Unpack, how)
};

// A table [batch, rows, width] and i64 indices [batch, count] give
// [batch, count, width]. A negative index counts from the end, and one outside
// [-rows, rows) is an error at run time.
struct Gather {
  static constexpr std::string_view kName = "gather";
  TW_FIELDS(Gather)
};

// A table, indices and updates [batch, count, width], as in Gather, give the
// table with the updates applied in order. They replace rows or, with `fn`
// (add, mul, max or min), combine with them.
struct Scatter {
  static constexpr std::string_view kName = "scatter";
  std::optional<Fn> fn;
  TW_FIELDS(Scatter, fn)
};

// Receive and Send work on a tensor [slots, ...] that stays in host memory, so
// that a loop needs room for only one slot. Such a tensor starts as an input of
// the outermost graph, and only these ops, loops and outputs may use it.

// Takes the tensor and an i64 scalar index, and returns that slot.
struct Receive {
  static constexpr std::string_view kName = "receive";
  TW_FIELDS(Receive)
};

// Takes the tensor, an i64 scalar index and a value, and returns the tensor
// with that slot set. It works in place, so nothing else may use the old one.
struct Send {
  static constexpr std::string_view kName = "send";
  TW_FIELDS(Send)
};

// Gives its operand, held in remote memory. The ops that read it stream it in.
// An input or a constant that only this op reads is never on the tiles.
struct Remote {
  static constexpr std::string_view kName = "remote";
  TW_FIELDS(Remote)
};

// Takes an i64 scalar and tensors of one type in remote memory. Laid end to
// end, they are slots of `shape`, and it gives the slot that the scalar
// selects. Nothing is copied, so a write to the result is one to that tensor.
struct Pick {
  static constexpr std::string_view kName = "pick";
  Dims shape;
  TW_FIELDS(Pick, shape)
};

// The next four work on tensors that are never whole on the tiles. Load and
// Store take an i64 scalar for each slicing, which picks the slice. The last is
// the iteration number of the loop that they stand in.

// A tensor in remote memory, or the host's, for Store to fill.
struct Blank {
  static constexpr std::string_view kName = "blank";
  TensorType type;
  bool on_host = false;
  TW_FIELDS(Blank, type, on_host)
};

// Takes a view of tensors that are off the tiles, and the indices. Brings that
// slice onto the tiles or, with no slicing, all of the view.
struct Load {
  static constexpr std::string_view kName = "load";
  std::vector<Slicing> slicings;
  TW_FIELDS(Load, slicings)
};

// Takes a tensor that is off the tiles, a value and the indices, and returns
// the tensor with that slice set. It works in place, so no later op may read
// that slice of the old one.
struct Store {
  static constexpr std::string_view kName = "store";
  std::vector<Slicing> slicings;
  TW_FIELDS(Store, slicings)
};

// Takes a tensor that is off the tiles, i64 indices [1, count] and rows
// [1, count, width]. Replaces those rows of it, in order and in place.
struct StoreRows {
  static constexpr std::string_view kName = "store_rows";
  TW_FIELDS(StoreRows)
};

// The next three move tensors between chips.

// Swaps slices within groups of `peers` replicas that lie `stride` apart. With
// 2 and 2, replicas 0 and 2 are one group, and 1 and 3 another. The operand has
// a slice for each peer, or one slice for them all. Slice i of the result comes
// from peer i. With sums on the tiles, it makes every collective.
struct AllToAll {
  static constexpr std::string_view kName = "all_to_all";
  int64_t peers = 1;
  int64_t stride = 1;
  TW_FIELDS(AllToAll, peers, stride)
};

// Sends its operand to the pipeline stage that gets from the channel. It has no
// result, so it is added only after the passes.
struct Put {
  static constexpr std::string_view kName = "put";
  int64_t channel = 0;
  TW_FIELDS(Put, channel)
};

struct Get {
  static constexpr std::string_view kName = "get";
  int64_t channel = 0;
  TensorType type;
  TW_FIELDS(Get, channel, type)
};

// Takes a bool scalar condition, then the inputs that both bodies share.
// Returns the outputs of the body that runs.
struct If {
  static constexpr std::string_view kName = "if";
  GraphRef then_body;
  GraphRef else_body;
  TW_FIELDS(If, then_body, else_body)
};

// Operands are (go, carried..., fixed...), where go is a bool scalar. The body
// takes (i64 iteration, carried..., fixed...) and gives (go, carried...). It
// runs while go holds, and at most `trips` times if that is given. The results
// are the last carried values.
struct Loop {
  static constexpr std::string_view kName = "loop";
  std::optional<int64_t> trips;
  GraphRef body;
  TW_FIELDS(Loop, trips, body)
};

// The last three ops have results whose sizes depend on the data. Their types
// give the greatest sizes, and only a graph's outputs may use them.

// Keeps the positions along `axis` where a bool vector of that size is true.
struct Compress {
  static constexpr std::string_view kName = "compress";
  int64_t axis = 0;
  TW_FIELDS(Compress, axis)
};

// Gives the distinct slices along `axis`, ascending or else as first met, and
// three i64 vectors: where each first stands, which one each slice of the
// operand is, and how often each occurs.
struct Unique {
  static constexpr std::string_view kName = "unique";
  int64_t axis = 0;
  bool sorted = false;
  TW_FIELDS(Unique, axis, sorted)
};

// Takes f32 boxes [batch, boxes, 4], each as two opposite corners, f32 scores
// [batch, classes, boxes], and three scalars: the i64 most boxes for a class,
// and the f32 overlap and score thresholds. Gives i64 rows (batch, class, box).
struct NonMaxSuppression {
  static constexpr std::string_view kName = "non_max_suppression";
  TW_FIELDS(NonMaxSuppression)
};

}  // namespace op

using AnyOp =
    std::variant<op::Input, op::Constant, op::Iota, op::Map, op::Reduce,
                 op::Window, op::Scan, op::Sort, op::Conv, op::Matmul, op::Pack,
                 op::Unpack, op::Reshape, op::Permute, op::Slice, op::Reverse,
                 op::Broadcast, op::Pad, op::Concat, op::Split, op::Gather,
                 op::Scatter, op::Receive, op::Send, op::Remote, op::Blank,
                 op::Load, op::Store, op::StoreRows, op::AllToAll, op::Put,
                 op::Get, op::If, op::Loop, op::Compress, op::Unique,
                 op::NonMaxSuppression, op::Attend, op::Pick, op::Custom>;

// Copying and destroying so large a variant is compiled once, in ops.cc.
struct OpAttrs : AnyOp {
  using AnyOp::AnyOp;
  OpAttrs();
  OpAttrs(const OpAttrs& other);
  OpAttrs(OpAttrs&& other) noexcept;
  OpAttrs& operator=(const OpAttrs& other);
  OpAttrs& operator=(OpAttrs&& other) noexcept;
  ~OpAttrs();
};

// The type of a conv or matmul before its epilogue.
constexpr DType ProductType(DType input) {
  return IsFp8(input) ? DType::kF16 : input;
}

std::string_view NameOf(const OpAttrs& attrs);
bool IsView(const OpAttrs& attrs);
bool HasDataDependentShape(const OpAttrs& attrs);
// The graphs that an op holds.
std::vector<GraphRef*> BodiesOf(OpAttrs& attrs);
std::vector<GraphRef> BodiesOf(const OpAttrs& attrs);

}  // namespace tilewright
