// The tile program: the compiler's output, and all that a device needs to run a
// model. It is a list of steps. In each, the tiles sync, exchange data, and run
// a vertex (a kernel) on their own memory. A conv's step, for example, brings
// each tile its share of the input and weights, and then convolves them.
// program.proto is the stored form.

#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "backend/program/layout.h"  // IWYU pragma: export
#include "backend/program/vertex.h"  // IWYU pragma: export
#include "ir/parameter.h"
#include "ir/roles.h"
#include "ir/views.h"
#include "support/strong_id.h"

namespace tilewright {

using BufferId = StrongId<struct BufferTag>;
using SourceId = StrongId<struct SourceTag>;
using LayerId = StrongId<struct LayerTag>;

// The ONNX node, input or output that cycles and bytes are charged to.
struct Layer {
  std::string name;
  std::string op;
  OpRole role = OpRole::kPlain;
  bool is_recomputed = false;
  TW_FIELDS(Layer, name, op, role, is_recomputed)
};

namespace op {

// A view that only exchanges have, like im2col. Each position along `axis`
// becomes a window of a conv, and a new last axis runs over the window's taps.
struct Unfold {
  int64_t axis = 0;
  int64_t taps = 1;
  int64_t stride = 1;
  int64_t dilation = 1;
  TW_FIELDS(Unfold, axis, taps, stride, dilation)
};

}  // namespace op

absl::StatusOr<Dims> ViewShape(const op::Unfold& view, const Dims& operand);

using View = std::variant<op::Reshape, op::Permute, op::Slice, op::Reverse,
                          op::Broadcast, op::Pad, op::Unfold>;

// A tensor that an exchange can read: a buffer in a home layout, or a view or a
// concat of earlier sources, such as pad(permute(buffer)). It takes no memory.
struct Source {
  TensorType type;
  std::variant<BufferId, View, op::Concat> how;
  std::vector<SourceId> operands;
  TW_FIELDS(Source, type, how, operands)
};

enum class BufferKind : uint8_t {
  kHost,        // One row-major block in the host's memory.
  kConstant,    // Written when the program is loaded, and always live.
  kActivation,  // A tensor between layers.
  kTemporary,   // An operand or partial result within a layer.
  kState,       // Always live. It lasts between runs, and the host can read and
                // write it.
  kAlias,       // No memory of its own: each block lies within `alias`.
  kRemote,      // One row-major block in remote memory. It lasts between runs.
  kLink,        // One row-major message to or from another chip.
};

// Addresses are multiples of this.
inline constexpr int64_t kAlignment = 8;

// A tensor's storage: a layout, and an address for each block on its tile.
struct Buffer {
  BufferKind kind = BufferKind::kActivation;
  TensorType type;
  Layout layout;
  LayerId layer;
  SourceId alias;
  // The byte address on its tile of each instance (copy of a block), or one
  // for all of them.
  std::vector<int64_t> addresses;
  TW_FIELDS(Buffer, kind, type, layout, layer, alias, addresses)

  int64_t AddressOf(int64_t instance) const {
    return addresses[addresses.size() == 1 ? 0 : instance];
  }
  // Keeps only one address if all are the same.
  void ShrinkAddresses();
  bool is_resident() const {
    return kind == BufferKind::kConstant || kind == BufferKind::kState;
  }
  bool off_tiles() const {
    return kind == BufferKind::kHost || kind == BufferKind::kRemote ||
           kind == BufferKind::kLink;
  }
  bool on_tiles() const { return !off_tiles() && kind != BufferKind::kAlias; }
  int64_t BytesOf(const Block& block) const {
    return PackedBytes(type.dtype, Product(block.box.sizes));
  }
};

// Moves data: fills every block of `to` from the same box of `from`, wherever
// that is stored. Gathering a conv's input, with its halos, is one exchange.
struct Exchange {
  SourceId from;
  BufferId to;
  TW_FIELDS(Exchange, from, to)
};

// Runs a vertex on each tile that has a block of the first output, with the
// blocks of the other buffers that are on that tile.
struct Compute {
  Vertex vertex;
  std::vector<BufferId> inputs;
  std::vector<BufferId> outputs;
  TW_FIELDS(Compute, vertex, inputs, outputs)
};

// Continues at step `to`, unless the bool scalar `unless` is given and true.
struct Jump {
  BufferId unless;
  int64_t to = 0;
  TW_FIELDS(Jump, unless, to)
};

// Streams part of an off-tile tensor. For one step, the off-tile buffer
// `window` stands for the part that `index` selects, which is one block of i64.
//
// With no slicings, that part is slots (rows) of `slots`, such as one
// micro-batch of many, and `index` has an element for each. In the background
// there is no index, and the stream takes the slots in turn.
//
// With slicings, it is a slice of `source`, which is a view of `slots` and
// perhaps of more such buffers. `index` has an element for each slicing, and
// the last counts the trips of the step's loop. In the background, the stream
// is a trip ahead if it comes in, and a trip behind if it goes out. So the
// first trip waits for all of its slice, and the loop's end for all of the
// last.
struct Stream {
  BufferId slots;
  BufferId window;
  BufferId index;
  std::vector<Slicing> slicings;
  SourceId source;
  TW_FIELDS(Stream, slots, window, index, slicings, source)
};

// Moves nothing, but sets an address. The `candidates`, laid end to end, are
// slots of the size of `window`. Until the step runs again, `window` is the
// slot that the i64 scalar `index` selects. All are in remote memory. That is
// how one loop serves many layers, and how attention reads a block of its
// cache.
struct Pick {
  BufferId index;
  std::vector<BufferId> candidates;
  BufferId window;
  TW_FIELDS(Pick, index, candidates, window)
};

// Moves link buffers between chips, after the step's exchanges have filled
// `sent` and before they read `received`. With one buffer, it is a send or a
// receive on a channel between pipeline stages. With both, it is an all-to-all
// among replicas that lie `stride` apart, as in op::AllToAll.
struct LinkUse {
  BufferId sent;
  BufferId received;
  int64_t channel = 0;
  int64_t stride = 1;
  TW_FIELDS(LinkUse, sent, received, channel, stride)

  bool is_all_to_all() const { return sent.valid() && received.valid(); }
};

// One bulk-synchronous superstep: sync, exchange, compute, then perhaps jump. A
// step writes no buffer that its exchanges read, so a tile need not wait for
// the others before it computes.
//
// A step `in_background` only starts its transfer to or from the host, remote
// memory or another chip, and the program goes on. On some targets it may also
// start exchanges between tiles. Until a step `awaits` it,
// nothing may use what it writes, or write what it reads. Transfers to one
// place happen in the order that they were started.
//
// A wait that stands before its transfer is for the one that the last run, or
// the last trip of a loop, started. That is how a run fetches the next run's
// input. In the first, an incoming transfer starts with the run.
struct Step {
  LayerId layer;
  std::vector<Exchange> exchanges;
  std::optional<Compute> compute;
  std::optional<Jump> jump;
  // How many times an estimate counts the step, as it can't evaluate branches.
  int64_t assumed_runs = 1;
  std::optional<Stream> stream;
  std::optional<LinkUse> link;
  bool in_background = false;
  std::optional<int64_t> awaits;  // The index of a step in the background.
  // If set, the tiles replace their code by that of the steps from here to the
  // next such step, from remote memory. No jump enters such a part midway.
  bool loads_code = false;
  std::optional<Pick> pick;  // A step with one does nothing else.
  TW_FIELDS(Step, layer, exchanges, compute, jump, assumed_runs, stream, link,
            in_background, awaits, loads_code, pick)

  bool streams_slices() const { return stream && !stream->slicings.empty(); }
};

// What a constant buffer is loaded with.
struct InitialValue {
  BufferId buffer;
  Parameter value;
  TW_FIELDS(InitialValue, buffer, value)
};

struct Program {
  int64_t tiles = 0;  // Those that compute.
  // Further tiles, numbered after those, that only hold transfers' buffers.
  int64_t io_tiles = 0;
  IdVector<LayerId, Layer> layers;
  IdVector<BufferId, Buffer> buffers;
  IdVector<SourceId, Source> sources;
  std::vector<InitialValue> initial_values;
  std::vector<BufferId> inputs;  // Both are host buffers.
  std::vector<BufferId> outputs;
  std::vector<BufferId> state;
  std::vector<Step> steps;
  // How many neighbouring chips run it together, each with its own part of the
  // sharded constants. Its all-to-alls are then among those.
  int64_t shards = 1;
  TW_FIELDS(Program, tiles, io_tiles, layers, buffers, sources, initial_values,
            inputs, outputs, state, steps, shards)

  int64_t all_tiles() const { return tiles + io_tiles; }

  // Whether a run leaves anything that the next one reads.
  bool carries_over() const;

  // The buffers that a source reads, each once.
  std::vector<BufferId> BuffersOf(SourceId source) const;
  // The buffers with memory that a step reads, that it writes, and both. One
  // may be listed more than once.
  std::vector<BufferId> ReadsOf(const Step& step) const;
  std::vector<BufferId> WritesOf(const Step& step) const;
  std::vector<BufferId> BuffersOf(const Step& step) const;
  // Whether a step's exchanges write any memory of the tiles.
  bool Lands(const Step& step) const;
};

}  // namespace tilewright
