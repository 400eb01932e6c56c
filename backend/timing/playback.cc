#include "backend/timing/playback.h"

#include <algorithm>
#include <deque>
#include <functional>
#include <map>
#include <optional>
#include <queue>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "backend/program/liveness.h"

namespace tilewright {
namespace {

// A point in time, with the longest path that leads to it.
struct Moment {
  double time = 0;
  PathCycles path;
  int64_t activity = -1;  // The last on that path.
};

Moment Later(const Moment& a, const Moment& b) {
  return b.time > a.time ? b : a;
}

Moment After(Moment moment, Cause cause, double cycles) {
  moment.time += cycles;
  moment.path[cause] += cycles;
  return moment;
}

bool IsGet(const Step& step) { return step.link && !step.link->sent.valid(); }

Cause CauseOf(const Step& step, const StepCost& cost) {
  return step.link         ? Cause::kChipLink
         : cost.remote > 0 ? Cause::kRemote
         : cost.host > 0   ? Cause::kHost
                           : Cause::kExchange;
}

class Playback {
 public:
  Playback(absl::Span<const Player> players, const Target& target,
           int64_t link_count, const PlayOptions& options)
      : options_(options),
        remote_latency_(
            static_cast<double>(MachineModel(target).RemoteLatency())),
        overlaps_exchange_(MachineModel(target).OverlapsExchange()),
        links_(link_count) {
    for (const Player& player : players)
      chips_.push_back({player, FindInnermostLoops(*player.program)});
    played_.ends.resize(players.size());
    if (is_alone()) played_.spent.resize(players[0].program->steps.size());
  }

  // Chips take turns in the order of their clocks, so that they queue for a
  // link in the order that they reach it.
  Played Run() && {
    for (size_t i = 0; i < chips_.size(); ++i) {
      StartFirstInputs(chips_[i]);
      ready_.emplace(0, i);
    }
    while (!ready_.empty() || !parked_.empty()) {
      // No compiled package gets stuck, but a damaged one must still end.
      if (ready_.empty()) {
        is_stuck_ = true;
        Wake(parked_.begin()->first);
      }
      const size_t index = ready_.top().second;
      ready_.pop();
      if (Advance(index)) ready_.emplace(chips_[index].tiles.time, index);
    }
    played_.critical_path = end_.path;
    for (int64_t at = end_.activity; at >= 0;
         at = played_.activities[at].previous)
      played_.activities[at].is_critical = true;
    return std::move(played_);
  }

 private:
  using Line = Script::Line;

  struct Chip {
    const Step& step(int64_t at) const { return player.program->steps[at]; }
    const StepCost& cost(int64_t at) const { return player.cost->steps[at]; }

    const Player& player;
    std::vector<Lifetime> loops;  // By step.
    size_t next = 0;
    int64_t run = 0;
    // When each resource is free.
    Moment tiles;
    Moment host;
    Moment memory;
    Moment network;  // For exchanges in the background.
    // By step: when a transfer in the background ends or, for a message from
    // another stage, when its buffer became free.
    absl::flat_hash_map<int64_t, Moment> transfers;
    // Those that stream all later slots or slices of a loop at once.
    std::vector<Line> streams;
    // The end of the last transfer that the run is not over without.
    Moment last_sent;
    int64_t last_sent_step = 0;
    absl::flat_hash_map<size_t, int64_t> trips;  // So far, by a loop's line.
    absl::flat_hash_map<int64_t, int64_t> messages;  // So far, by channel.
    int64_t micro_batch = 0;
  };

  bool is_alone() const { return chips_.size() == 1; }

  void StartFirstInputs(Chip& chip) {
    const std::vector<Line>& lines = chip.player.script.lines;
    for (const Line& line : lines) {
      const std::optional<int64_t>& at = chip.step(line.step).awaits;
      if (!line.work && at && *at > line.step &&
          !chip.step(*at).streams_slices() &&
          chip.player.program->Lands(chip.step(*at)))
        Start(chip, {.step = *at});
    }
  }

  // Plays a chip's next line. Gives false if the chip is parked, or done.
  bool Advance(size_t index) {
    Chip& chip = chips_[index];
    const std::vector<Line>& lines = chip.player.script.lines;
    if (chip.next == lines.size()) return EndRun(index);
    const Line& line = lines[chip.next];
    if (line.loop != OpRole::kPlain) {
      Repeat(chip, line);
      return true;
    }
    if (line.work) {
      // Work that ends in a message belongs to that message's micro-batch.
      if (chip.next + 1 < lines.size()) {
        const std::optional<LinkUse>& link =
            chip.step(lines[chip.next + 1].step).link;
        if (link && !link->received.valid())
          chip.micro_batch = chip.messages[link->channel];
      }
      Work(chip, line, *line.work);
    } else if (const std::optional<int64_t> channel =
                   MissingMessage(chip, line)) {
      parked_[*channel].push_back(index);
      return false;
    } else {
      PlayStep(chip, line);
    }
    if (line.back_to) EndLoop(chip, *line.back_to);
    ++chip.next;
    return true;
  }

  // The last trip of a loop can't end before its slot of a stream has arrived,
  // nor the loop before its last slice has left.
  void EndLoop(Chip& chip, int64_t first) {
    std::vector<Line> streams;
    while (!chip.streams.empty() &&
           chip.loops[chip.streams.back().step].first >= first) {
      streams.push_back(chip.streams.back());
      chip.streams.pop_back();
    }
    for (const Line& stream : streams) Await(chip, stream, stream.step);
    for (const Line& stream : streams) {
      if (const Step& step = chip.step(stream.step);
          step.streams_slices() && !chip.player.program->Lands(step))
        MoveOneSlice(chip, stream);
    }
  }

  // How often a stream's loop is entered.
  static double EntriesOf(const Chip& chip, const Line& stream) {
    const Step& step = chip.step(stream.step);
    return step.stream && step.streams_slices()
               ? stream.times /
                     static_cast<double>(step.stream->slicings.back().count)
               : 1;
  }

  // The slice that has no trip to overlap with.
  void MoveOneSlice(Chip& chip, Line stream) {
    stream.times = EntriesOf(chip, stream);
    Start(chip, stream);
    Await(chip, stream, stream.step);
  }

  // A loop's trips are played as one, so at its first wait for a slice, all of
  // its streams start with all of their slices.
  void StartSlices(Chip& chip, const Line& wait) {
    const Lifetime loop = chip.loops[wait.step];
    if (!chip.streams.empty() && chip.loops[chip.streams.back().step] == loop &&
        chip.step(chip.streams.back().step).streams_slices())
      return;
    std::vector<Line> streams;
    for (int64_t at = wait.step; at <= loop.last; ++at) {
      if (chip.step(at).in_background && chip.step(at).streams_slices() &&
          chip.loops[at] == loop)
        streams.push_back({.step = at,
                           .times = wait.times,
                           .in_micro_batch = wait.in_micro_batch});
    }
    for (const Line& stream : streams) {
      if (chip.player.program->Lands(chip.step(stream.step)))
        MoveOneSlice(chip, stream);
    }
    for (const Line& stream : streams) StartLaterTrips(chip, stream);
  }

  void StartLaterTrips(Chip& chip, Line stream) {
    chip.streams.push_back(stream);
    stream.times -= EntriesOf(chip, stream);
    Start(chip, stream);
  }

  bool EndRun(size_t index) {
    Chip& chip = chips_[index];
    const Moment end = Later(chip.tiles, chip.last_sent);
    if (is_alone() && end.time > chip.tiles.time) {
      const int64_t at = chip.last_sent_step;
      played_.spent[at][CauseOf(chip.step(at), chip.cost(at))] +=
          end.time - chip.tiles.time;
    }
    played_.ends[index].push_back(end.time);
    end_ = Later(end_, end);
    chip.next = 0;
    return ++chip.run < options_.runs;
  }

  void Repeat(Chip& chip, const Line& line) const {
    // The loops that fill and drain a pipeline keep their length.
    const int64_t skipped =
        line.loop == OpRole::kBatchLoop       ? options_.skipped.batches
        : line.trips > 2 * std::ssize(chips_) ? options_.skipped.micro_batches
                                              : 0;
    int64_t& done = chip.trips[chip.next];
    if (++done < line.trips - skipped) {
      chip.next = line.head;
    } else {
      done = 0;
      ++chip.next;
    }
  }

  std::optional<int64_t> MissingMessage(const Chip& chip, const Line& line) {
    if (is_alone() || is_stuck_) return std::nullopt;
    const Step& own = chip.step(line.step);
    for (const Step* step : {own.in_background ? nullptr : &own,
                             own.awaits ? &chip.step(*own.awaits) : nullptr}) {
      if (step != nullptr && IsGet(*step) &&
          arrivals_[step->link->channel].empty())
        return step->link->channel;
    }
    return std::nullopt;
  }

  void Wake(int64_t channel) {
    const auto waiting = parked_.extract(channel);
    if (waiting.empty()) return;
    for (const size_t index : waiting.mapped())
      ready_.emplace(chips_[index].tiles.time, index);
  }

  // Notes an activity from `start` to `end`, and returns the end.
  Moment Note(const Chip& chip, const Line& line, Resource resource,
              const Moment& start, Moment end) {
    std::vector<Activity>& all = played_.activities;
    if (end.time > start.time && std::ssize(all) < options_.most_activities) {
      end.activity = std::ssize(all);
      all.push_back({chip.player.stage, resource, line.step,
                     line.in_micro_batch ? chip.micro_batch : -1, start.time,
                     end.time, start.activity});
    }
    return end;
  }

  void Work(Chip& chip, const Line& line, const PathCycles& cycles) {
    Moment end = chip.tiles;
    end.time += cycles.total();
    end.path.Add(cycles);
    chip.tiles = Note(chip, line, Resource::kTiles, chip.tiles, end);
  }

  void Wait(Chip& chip, const Line& line, Cause cause, const Moment& end) {
    if (end.time <= chip.tiles.time) return;
    if (is_alone())
      played_.spent[line.step][cause] += end.time - chip.tiles.time;
    chip.tiles = end;
  }

  void PlayStep(Chip& chip, const Line& line) {
    const Step& step = chip.step(line.step);
    const StepCost& cost = chip.cost(line.step);
    if (step.in_background && step.streams_slices()) return;
    if (step.awaits && chip.step(*step.awaits).streams_slices())
      return StartSlices(chip, line);
    // The first slot came before the loop.
    if (step.in_background && step.stream && line.times > 1)
      return StartLaterTrips(chip, {.step = line.step, .times = line.times});
    auto work = [&](std::initializer_list<std::pair<Cause, int64_t>> phases) {
      PathCycles cycles;
      for (const auto& [cause, count] : phases)
        cycles[cause] = line.times * static_cast<double>(count);
      if (is_alone()) played_.spent[line.step].Add(cycles);
      Work(chip, line, cycles);
    };
    if (step.in_background) {
      work({{Cause::kSync, cost.launch}});
      // No run follows the last, so it fetches no input for one.
      if (!FeedsNextRun(chip, line.step) || chip.run + 1 < options_.runs)
        Start(chip, line);
      return;
    }
    if (step.awaits) Await(chip, line, *step.awaits);
    work({{Cause::kSync, cost.sync}});
    Wait(chip, line, CauseOf(step, cost),
         IsGet(step) ? Receive(chip, line, chip.tiles)
                     : Transfer(chip, line, /*slowed_by=*/0));
    work({{Cause::kExchange, ExchangeBeyondLink(chip, line.step)},
          {Cause::kCompute, cost.compute}});
  }

  // The tiles move a message's bytes while the link does, so only more counts.
  static int64_t ExchangeBeyondLink(const Chip& chip, int64_t at) {
    return std::max<int64_t>(
        0, chip.cost(at).exchange - chip.player.messages[at].cycles);
  }

  static bool FeedsNextRun(const Chip& chip, int64_t at) {
    const StepCost& cost = chip.cost(at);
    return cost.host > cost.remote && !chip.step(at).stream &&
           chip.player.program->Lands(chip.step(at));
  }

  void Start(Chip& chip, const Line& line) {
    const Step& step = chip.step(line.step);
    // With no other stage to keep pace with, a message has no time to count.
    if (is_alone() && step.link && !step.link->is_all_to_all()) return;
    if (IsGet(step)) {
      chip.transfers[line.step] = chip.tiles;
      return;
    }
    if (IsFetch(chip, line.step)) {
      chip.transfers[line.step] = Fetch(chip, line);
      return;
    }
    const Moment& end = chip.transfers[line.step] = Transfer(
        chip, line,
        line.times * static_cast<double>(ExchangeBeyondLink(chip, line.step)));
    if (!chip.player.program->Lands(step) && end.time > chip.last_sent.time)
      std::tie(chip.last_sent, chip.last_sent_step) = std::tie(end, line.step);
  }

  void Await(Chip& chip, const Line& line, int64_t at) {
    const auto started = chip.transfers.extract(at);
    if (started.empty()) return;
    Line transfer = line;
    transfer.step = at;
    const StepCost& cost = chip.cost(at);
    Wait(chip, line,
         IsFetch(chip, at) && cost.exchange > cost.remote
             ? Cause::kExchange
             : CauseOf(chip.step(at), cost),
         IsGet(chip.step(at)) ? Receive(chip, transfer, started.mapped())
                              : started.mapped());
  }

  // Whether a step in the background brings data over the chip's network, from
  // other tiles or from DRAM.
  bool IsFetch(const Chip& chip, int64_t at) const {
    return overlaps_exchange_ && !chip.step(at).link &&
           chip.cost(at).host == chip.cost(at).remote &&
           chip.player.program->Lands(chip.step(at));
  }

  // Fetches share the network, so each waits for the last. Gives its end.
  Moment Fetch(Chip& chip, const Line& line) {
    const StepCost& cost = chip.cost(line.step);
    Moment now = Later(chip.tiles, chip.network);
    const double latency = cost.remote > 0 ? remote_latency_ : 0;
    if (cost.remote > 0) {
      now = Later(now, chip.memory);
      now = chip.memory = Note(
          chip, line, Resource::kMemory, now,
          After(now, Cause::kRemote,
                line.times * (static_cast<double>(cost.remote) - latency)));
    }
    chip.network = Note(chip, line, Resource::kNetwork, now,
                        After(now, Cause::kExchange,
                              line.times * static_cast<double>(cost.exchange)));
    return After(chip.network, Cause::kRemote, line.times * latency);
  }

  // Gives the end of a step's transfer, which the tiles start now. It takes
  // `slowed_by` cycles longer where the tiles can't keep up with it.
  Moment Transfer(Chip& chip, const Line& line, double slowed_by) {
    const StepCost& cost = chip.cost(line.step);
    auto serve = [&](Moment& free, Resource resource, const Moment& ready,
                     Cause cause, double cycles) {
      const Moment start = Later(ready, free);
      return free = Note(chip, line, resource, start,
                         After(start, cause, line.times * cycles + slowed_by));
    };
    Moment now = chip.tiles;
    if (cost.host > cost.remote) {
      now = serve(chip.host, Resource::kHost, now, Cause::kHost,
                  static_cast<double>(cost.host - cost.remote));
    }
    if (cost.remote > 0) {
      // The next transfer's bytes follow at once, without its latency.
      now = After(serve(chip.memory, Resource::kMemory, now, Cause::kRemote,
                        static_cast<double>(cost.remote) - remote_latency_),
                  Cause::kRemote, line.times * remote_latency_);
    }
    return chip.step(line.step).link ? Send(chip, line, now, slowed_by) : now;
  }

  // Gives the moment from which the sender can go on.
  Moment Send(Chip& chip, const Line& line, Moment start, double slowed_by) {
    const LinkUse link = chip.step(line.step).link.value_or(LinkUse());
    const Message& message = chip.player.messages[line.step];
    if (!link.is_all_to_all()) chip.micro_batch = chip.messages[link.channel]++;
    for (const LinkLoad::Share& share : message.load->links)
      start = Later(start, links_[share.link]);
    const Moment sent = Note(
        chip, line, Resource::kChipLink, start,
        After(start, Cause::kChipLink,
              line.times * static_cast<double>(message.cycles) + slowed_by));
    for (const auto& [id, count] : message.load->links) {
      links_[id] =
          After(start, Cause::kChipLink,
                line.times * static_cast<double>(count * message.cycles_each));
      links_[id].activity = sent.activity;
    }
    const Moment arrival =
        After(sent, Cause::kChipLink,
              line.times * static_cast<double>(message.latency));
    if (link.is_all_to_all()) return arrival;
    arrivals_[link.channel].push_back(arrival);
    Wake(link.channel);
    return sent;
  }

  // A message lands no faster than its link's rate, from when a buffer is
  // ready.
  Moment Receive(Chip& chip, const Line& line, const Moment& ready) {
    const int64_t channel =
        chip.step(line.step).link.value_or(LinkUse()).channel;
    const Message& message = chip.player.messages[line.step];
    chip.micro_batch = chip.messages[channel]++;
    const Moment landed =
        After(ready, Cause::kChipLink,
              line.times * static_cast<double>(message.cycles));
    std::deque<Moment>& queue = arrivals_[channel];
    std::optional<Moment> arrival;
    if (!queue.empty()) {
      arrival = queue.front();
      queue.pop_front();
    }
    return arrival && arrival->time >= landed.time
               ? *arrival
               : Note(chip, line, Resource::kChipLink, ready, landed);
  }

  const PlayOptions& options_;
  double remote_latency_;
  bool overlaps_exchange_;
  std::vector<Chip> chips_;
  std::vector<Moment> links_;  // When each is free.
  absl::flat_hash_map<int64_t, std::deque<Moment>> arrivals_;  // By channel.
  // The chips that can go on, by their clocks, and those that wait on a
  // channel.
  using Turn = std::pair<double, size_t>;
  std::priority_queue<Turn, std::vector<Turn>, std::greater<>> ready_;
  std::map<int64_t, std::vector<size_t>> parked_;
  bool is_stuck_ = false;
  Moment end_;
  Played played_;
};

}  // namespace

Played Play(absl::Span<const Player> players, const Target& target,
            int64_t link_count, const PlayOptions& options) {
  return Playback(players, target, link_count, options).Run();
}

}  // namespace tilewright
