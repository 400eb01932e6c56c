#include "lowering/transfers/overlap.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "absl/algorithm/container.h"
#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "backend/program/liveness.h"
#include "backend/program/patterns.h"
#include "lowering/transfers/ring.h"
#include "lowering/transfers/step_edits.h"

namespace tilewright {
namespace {

using Side = StepEdits::Side;

// The elements of a layout's blocks, with a multicast counted once.
int64_t ElementsOf(const Layout& layout) {
  int64_t elements = 1;
  for (const Parts& parts : layout.axes) {
    int64_t size = 0;
    for (const Part& part : parts) size += part.size;
    elements *= size;
  }
  return elements;
}

class Overlapper {
 public:
  Overlapper(Program& program, TransferSpace space, ThreadPool& pool)
      : program_(program), space_(space), edits_(program) {
    program.io_tiles = space.io_tiles;
    for (const Step& step : program.steps) {
      if (step.stream) ++streams_[step.stream->slots];
    }
    floors_ = space.io_tiles > 0
                  ? std::vector<int64_t>(program.all_tiles())
                  : DataExtents(program, FindPatterns(program, pool));
  }

  std::vector<int64_t> Run(bool overlaps_runs) {
    bool reads = false;
    bool writes = false;
    bool slices = false;
    int64_t port_bytes = 0;
    for (const Step& step : program_.steps) {
      reads = reads || ReadsRemote(step);
      writes = writes || IsQueuedSend(step);
      slices = slices || step.streams_slices();
    }
    for (int64_t at = 0; at < std::ssize(program_.steps); ++at) {
      const Step& step = program_.steps[at];
      if (!IsFeed(step) && !(IsPort(step) && (step.link || overlaps_runs)))
        continue;
      const int64_t bytes = SecondBufferOf(step).bytes;
      if (port_bytes + bytes > BytesForPorts(space_, reads || writes || slices))
        continue;
      DoubleBuffer(at, std::exchange(port_bytes, port_bytes + bytes));
    }
    const std::vector<int64_t> taken = StageSlices(port_bytes);
    const std::vector<int64_t> blocks = FindBasicBlocks(program_);
    for (size_t i = 0; i + 1 < blocks.size(); ++i) {
      const Stretch block{blocks[i], blocks[i + 1]};
      const int64_t rest = space_.bytes - taken[block.first];
      const int64_t for_reads =
          !reads ? 0 : (writes ? rest / 2 : rest) / kAlignment * kAlignment;
      Prefetch(block, {taken[block.first], for_reads});
      SendBehind(block, {taken[block.first] + for_reads, rest - for_reads});
    }
    return edits_.Apply();
  }

 private:
  struct Stretch {
    int64_t first;
    int64_t end;
  };

  // The steps of one layer that read a remote buffer, with no write between.
  struct Read {
    BufferId remote;
    int64_t earliest = 0;  // The step after the last that wrote it.
    std::vector<int64_t> steps;
    int64_t elements = 0;  // That they read, at most.
    Permutation order;
  };

  // A write to remote memory or an all-to-all that has been started.
  struct Send {
    int64_t transfer = 0;
    LayerId layer;
    BufferId result;  // A step that uses this must wait.
    std::optional<Exchange> landing;
    bool is_awaited = false;
  };

  BufferKind KindOf(BufferId id) const { return program_.buffers[id].kind; }
  SourceId SourceOf(BufferId id) {
    return program_.sources.Add({program_.buffers[id].type, id});
  }
  // Reshapes a source to the shape of a buffer.
  SourceId Like(BufferId like, SourceId source) {
    const TensorType& type = program_.buffers[like].type;
    if (program_.sources[source].type == type) return source;
    return program_.sources.Add(
        {type, View(op::Reshape{type.shape}), {source}});
  }
  Exchange Copy(SourceId from, BufferId to) { return {Like(to, from), to}; }

  Staged StagedLike(BufferId like,
                    const std::optional<Permutation>& order = {}) const {
    return Stage(program_.buffers[like].type,
                 space_.io_tiles > 0 ? space_.io_tiles : program_.tiles, order);
  }

  BufferId NewBuffer(const Staged& staged, LayerId layer, int64_t address) {
    Buffer buffer{BufferKind::kTemporary, staged.type, staged.layout, layer};
    if (space_.io_tiles > 0) buffer.layout.first_tile = program_.tiles;
    buffer.layout.ForEachInstance(program_.tiles, [&](const auto&, int64_t,
                                                      int64_t tile) {
      buffer.addresses.push_back(RoundUp(floors_[tile], kAlignment) + address);
    });
    buffer.ShrinkAddresses();
    return program_.buffers.Add(std::move(buffer));
  }

  // The same views of `to` as `id` is of `from`.
  SourceId Redirected(SourceId id, BufferId from, BufferId to,
                      absl::flat_hash_map<SourceId, SourceId>& known) {
    if (const auto entry = known.find(id); entry != known.end())
      return entry->second;
    Source source = program_.sources[id];
    if (const auto* buffer = std::get_if<BufferId>(&source.how);
        buffer != nullptr && *buffer == from)
      return known[id] = Like(from, SourceOf(to));
    for (SourceId& operand : source.operands)
      operand = Redirected(operand, from, to, known);
    return known[id] = source == program_.sources[id]
                           ? id
                           : program_.sources.Add(std::move(source));
  }
  void Redirect(Step& step, BufferId from, BufferId to) {
    absl::flat_hash_map<SourceId, SourceId> known;
    for (Exchange& exchange : step.exchanges)
      exchange.from = Redirected(exchange.from, from, to, known);
  }

  static bool OnlyMoves(const Step& step, size_t exchanges) {
    return step.exchanges.size() == exchanges && !step.compute && !step.jump &&
           !step.stream;
  }

  // Whether a step moves an input, an output or a message between stages.
  bool IsPort(const Step& step) const {
    if (!OnlyMoves(step, 1)) return false;
    const auto [from, to] = step.exchanges[0];
    const auto* read = std::get_if<BufferId>(&program_.sources[from].how);
    if (step.link) return true;
    if (step.assumed_runs != 1) return false;
    return KindOf(to) == BufferKind::kHost ||
           (read != nullptr && absl::c_linear_search(program_.inputs, *read) &&
            program_.buffers[to].on_tiles());
  }

  // Whether a step is the only one to stream from the host's slots, and runs
  // once for each of several.
  bool IsFeed(const Step& step) const {
    if (!step.stream || step.streams_slices() || step.exchanges.size() != 1 ||
        step.compute || step.jump ||
        KindOf(step.stream->slots) != BufferKind::kHost ||
        !program_.Lands(step))
      return false;
    return step.assumed_runs > 1 &&
           program_.buffers[step.stream->index].type.rank() == 0 &&
           streams_.at(step.stream->slots) == 1 &&
           step.assumed_runs ==
               program_.buffers[step.stream->slots].type.shape[0];
  }

  bool IsQueuedSend(const Step& step) const {
    return step.link ? step.link->is_all_to_all() && OnlyMoves(step, 2)
                     : OnlyMoves(step, 1) &&
                           KindOf(step.exchanges[0].to) == BufferKind::kRemote;
  }

  bool ReadsRemote(const Step& step) const {
    return !step.stream && !step.in_background &&
           std::ranges::any_of(program_.ReadsOf(step), [&](BufferId id) {
             return KindOf(id) == BufferKind::kRemote;
           });
  }

  Staged SecondBufferOf(const Step& step) const {
    const auto [from, to] = step.exchanges[0];
    return StagedLike(program_.Lands(step) ? program_.BuffersOf(from)[0] : to);
  }

  // The streams of a loop that may go in the background: all that use a tensor
  // which the loop stores into, or none of them.
  std::vector<int64_t> SlicesOf(Lifetime loop,
                                absl::Span<const Lifetime> loops) const {
    std::vector<int64_t> found;
    absl::flat_hash_set<BufferId> written;
    absl::flat_hash_set<BufferId> used_by_others;
    for (int64_t at = loop.first; at <= loop.last; ++at) {
      const Step& step = program_.steps[at];
      for (const BufferId id : program_.WritesOf(step)) written.insert(id);
      if (loops[at] == loop && step.streams_slices() && step.stream &&
          std::ranges::all_of(
              program_.BuffersOf(step.stream->source), [&](BufferId id) {
                return KindOf(id) == KindOf(step.stream->window);
              })) {
        found.push_back(at);
      } else {
        for (const BufferId id : program_.BuffersOf(step))
          used_by_others.insert(id);
      }
    }
    std::erase_if(found, [&](int64_t at) {
      return std::ranges::any_of(
          program_.BuffersOf(program_.steps[at]), [&](BufferId id) {
            return program_.buffers[id].off_tiles() && written.contains(id) &&
                   used_by_others.contains(id);
          });
    });
    return found;
  }

  // Gives, for each step, the bytes of the space that are then taken. Inner
  // loops go first, as they move the most.
  std::vector<int64_t> StageSlices(int64_t port_bytes) {
    std::vector<int64_t> taken(program_.steps.size(), port_bytes);
    const std::vector<Lifetime> loops = FindInnermostLoops(program_);
    for (int64_t last = 0; last < std::ssize(loops); ++last) {
      if (loops[last].last != last) continue;
      const std::vector<int64_t> streams = SlicesOf(loops[last], loops);
      const auto own = absl::MakeSpan(taken).subspan(
          loops[last].first, last + 1 - loops[last].first);
      int64_t address = std::ranges::max(own);
      int64_t end = address;
      for (const int64_t at : streams)
        end += SecondBufferOf(program_.steps[at]).bytes;
      if (streams.empty() || end > space_.bytes) continue;
      for (const int64_t at : streams) {
        const int64_t bytes = SecondBufferOf(program_.steps[at]).bytes;
        DoubleBuffer(at, std::exchange(address, address + bytes));
      }
      std::ranges::fill(own, end);
    }
    return taken;
  }

  // The step keeps its exchange with the second buffer. The transfer follows
  // it, and the wait for the last one goes before it.
  void DoubleBuffer(int64_t at, int64_t address) {
    Step& step = program_.steps[at];
    const auto [from, to] = step.exchanges[0];
    const BufferId second =
        NewBuffer(SecondBufferOf(step), step.layer, address);
    Step moved{.layer = step.layer,
               .exchanges = {Copy(SourceOf(second), to)},
               .stream = std::exchange(step.stream, std::nullopt),
               .link = std::exchange(step.link, std::nullopt)};
    if (moved.stream && !moved.streams_slices()) moved.stream->index = {};
    step.exchanges = {Copy(from, second)};
    if (program_.buffers[to].on_tiles())
      std::swap(step.exchanges, moved.exchanges);
    const int64_t transfer = edits_.NewTransfer();
    edits_.Await(at, Side::kBefore, step.layer, transfer);
    edits_.Start(at, Side::kAfter, std::move(moved), transfer);
  }

  std::vector<Read> FindReads(Stretch block) const {
    std::vector<Read> reads;
    absl::flat_hash_map<BufferId, int64_t> earliest;
    absl::flat_hash_map<BufferId, size_t> latest;
    for (int64_t at = block.first; at < block.end; ++at) {
      const Step& step = program_.steps[at];
      for (const auto& [from, to] : step.exchanges) {
        for (const BufferId id : program_.BuffersOf(from)) {
          if (step.stream || step.in_background ||
              KindOf(id) != BufferKind::kRemote)
            continue;
          const Layout& wanted = program_.buffers[to].layout;
          const auto [entry, is_new] = latest.try_emplace(id);
          if (is_new || program_.steps[reads[entry->second].steps[0]].layer !=
                            step.layer) {
            entry->second = reads.size();
            // In the reader's order, its exchange copies long runs.
            const bool is_direct =
                std::holds_alternative<BufferId>(program_.sources[from].how);
            reads.push_back(
                {.remote = id,
                 .earliest =
                     earliest.try_emplace(id, block.first).first->second,
                 .order = is_direct ? wanted.order
                                    : program_.buffers[id].layout.order});
          }
          reads[entry->second].steps.push_back(at);
          reads[entry->second].elements += ElementsOf(wanted);
        }
      }
      for (const BufferId id : program_.WritesOf(step)) {
        if (KindOf(id) != BufferKind::kRemote) continue;
        earliest[id] = at + 1;
        latest.erase(id);
      }
    }
    return reads;
  }

  // The ring's owners are the steps after which their buffers are free.
  void Prefetch(Stretch block, Ring<int64_t> ring) {
    int64_t floor = block.first;
    for (const Read& read : FindReads(block)) {
      const Staged staged = StagedLike(read.remote, read.order);
      const int64_t bytes = staged.bytes;
      // Fetching all of a tensor to read a little of it would be slower.
      if (!ring.CanHold(bytes) ||
          2 * read.elements < program_.buffers[read.remote].type.elements())
        continue;
      int64_t free = floor;
      for (size_t i = ring.InTheWay(bytes); i-- > 0;)
        free = std::max(free, ring[i] + 1);
      const int64_t start = std::max(free, read.earliest);
      if (start >= read.steps[0]) continue;
      floor = start;
      const LayerId layer = program_.steps[read.steps[0]].layer;
      const BufferId second =
          NewBuffer(staged, layer, ring.Add(bytes, read.steps.back()));
      const int64_t transfer = edits_.NewTransfer();
      edits_.Start(
          start, Side::kStart,
          {.layer = layer, .exchanges = {Copy(SourceOf(read.remote), second)}},
          transfer);
      edits_.Await(read.steps[0], Side::kBefore, layer, transfer);
      for (const int64_t at : read.steps)
        Redirect(program_.steps[at], read.remote, second);
    }
  }

  void Finish(Send& send, int64_t at, Side side) {
    if (std::exchange(send.is_awaited, true)) return;
    edits_.Await(at, side, send.layer, send.transfer);
    if (send.landing)
      edits_.Insert(at, side,
                    {.layer = send.layer, .exchanges = {*send.landing}});
  }

  // The ring's owners are positions in `sends`.
  void SendBehind(Stretch block, Ring<size_t> ring) {
    std::vector<Send> sends;
    absl::flat_hash_map<BufferId, size_t> by_result;
    for (int64_t at = block.first; at < block.end; ++at) {
      Step& step = program_.steps[at];
      for (const BufferId id : program_.BuffersOf(step)) {
        if (const auto entry = by_result.find(id); entry != by_result.end())
          Finish(sends[entry->second], at, Side::kBefore);
      }
      if (!IsQueuedSend(step)) continue;
      const BufferId outside = step.exchanges[0].to;
      const BufferId received = step.link ? step.link->received : outside;
      const Staged out = StagedLike(outside);
      const Staged in = StagedLike(received);
      const int64_t bytes = out.bytes + (step.link ? in.bytes : 0);
      if (!ring.CanHold(bytes)) continue;
      for (size_t i = 0, count = ring.InTheWay(bytes); i < count; ++i)
        Finish(sends[ring[i]], at, Side::kBefore);
      const int64_t address = ring.Add(bytes, sends.size());
      Send& send =
          sends.emplace_back(Send{edits_.NewTransfer(), step.layer, outside});
      const BufferId second = NewBuffer(out, step.layer, address);
      Step moved{.layer = step.layer,
                 .exchanges = {Copy(SourceOf(second), outside)},
                 .link = std::exchange(step.link, std::nullopt)};
      step.exchanges[0] = Copy(step.exchanges[0].from, second);
      if (moved.link) {
        const BufferId third = NewBuffer(in, step.layer, address + out.bytes);
        const auto [from, to] = step.exchanges[1];
        moved.exchanges.push_back(Copy(from, third));
        send.landing = Copy(SourceOf(third), to);
        send.result = to;
        step.exchanges.pop_back();
      }
      by_result[send.result] = sends.size() - 1;
      edits_.Start(at, Side::kAfter, std::move(moved), send.transfer);
    }
    const int64_t last = block.end - 1;
    for (Send& send : sends)
      Finish(send, last,
             program_.steps[last].jump ? Side::kBefore : Side::kAfter);
  }

  Program& program_;
  TransferSpace space_;
  StepEdits edits_;
  std::vector<int64_t> floors_;  // Where the space starts on each tile.
  absl::flat_hash_map<BufferId, int> streams_;  // How many steps use its slots.
};

}  // namespace

std::vector<int64_t> OverlapTransfers(Program& program, TransferSpace space,
                                      bool overlaps_runs, ThreadPool& pool) {
  return Overlapper(program, space, pool).Run(overlaps_runs);
}

}  // namespace tilewright
