#include "report/trace.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "report/json.h"
#include "report/trace_events.pb.h"

namespace tilewright {
namespace {

using Detail = Profile::ChipDetail;

// They all do the same, so more would only fill the file.
constexpr int64_t kMaxReplicas = 4;

class ChipTracer {
 public:
  ChipTracer(TraceEvents& trace, int chip, double clock_hz)
      : trace_(trace), process_(chip + 1), clock_hz_(clock_hz) {
    Add("M", "process_name", 0)
        .mutable_args()
        ->set_name(absl::StrCat("Chip ", chip));
  }

  // A row for each resource, and one for the chip's part of the critical path.
  void AddActivities(const Detail& detail, bool is_stage, int64_t origin) {
    const Detail::Activities& all = detail.activities();
    for (int i = 0; i < all.resource_size(); ++i) {
      const std::string& resource = all.resource(i);
      const std::string& layer = detail.layer_names(static_cast<int>(
          detail.steps().layer(static_cast<int>(all.step(i)))));
      auto slice = [&](const std::string& thread, std::string_view name) {
        if (TraceEvents::Args* args = Slice(thread, name, origin + all.start(i),
                                            all.end(i) - all.start(i)))
          args->set_layer(layer);
      };
      if (all.is_critical(i)) slice("Critical path", resource);
      if (resource != "tiles") {
        slice(FreeRow(resource, origin + all.start(i), origin + all.end(i)),
              layer);
      }
      if (is_stage &&
          !detail.steps().in_background(static_cast<int>(all.step(i)))) {
        slice("Pipeline",
              all.micro_batch(i) < 0
                  ? "once a batch"
                  : absl::StrCat("micro-batch ", all.micro_batch(i)));
      }
    }
  }

  // Gives the cycle at which the program ends.
  int64_t AddProgram(const Detail& detail, int64_t now) {
    const Detail::Steps& steps = detail.steps();
    int64_t layer_start = now;
    for (int at = 0; at < steps.runs_size(); ++at) {
      const std::string& layer =
          detail.layer_names(static_cast<int>(steps.layer(at)));
      now = AddStep(detail, at, layer, now);
      if (at + 1 == steps.runs_size() ||
          steps.layer(at + 1) != steps.layer(at)) {
        Slice("Layers", layer, layer_start, now - layer_start);
        layer_start = now;
      }
    }
    return now;
  }

 private:
  // A chip has several links, and slices that overlap can't share a row.
  std::string FreeRow(const std::string& resource, int64_t start, int64_t end) {
    std::vector<int64_t>& ends = row_ends_[resource];
    auto row =
        std::ranges::find_if(ends, [&](int64_t free) { return free <= start; });
    if (row == ends.end()) row = ends.insert(row, 0);
    *row = end;
    return absl::StrCat(
        resource == "host"      ? "Host link"
        : resource == "memory"  ? "Remote memory"
        : resource == "network" ? "Network"
                                : "Chip links",
        row == ends.begin() ? "" : absl::StrCat(" ", row - ends.begin() + 1));
  }

  int64_t AddStep(const Detail& detail, int at, const std::string& layer,
                  int64_t start) {
    const Detail::Steps& steps = detail.steps();
    const int64_t runs = steps.runs(at);
    auto slice = [&](const std::string& thread, std::string_view phase,
                     int64_t from, int64_t cycles) {
      if (TraceEvents::Args* args = Slice(thread, phase, from, runs * cycles)) {
        args->set_layer(layer);
        args->set_runs(runs);
      }
    };
    int64_t end = start;
    for (const auto& [phase, cycles] :
         std::array<std::pair<std::string_view, int64_t>, 5>{
             {{"sync", steps.sync(at)},
              {"chip_link", steps.chip_link(at)},
              {"host", steps.host(at)},
              {"exchange", steps.exchange(at)},
              {"compute", steps.compute(at)}}}) {
      slice("Phases", phase, end, cycles);
      end += runs * cycles;
    }
    if (steps.in_background(at)) return end;
    for (const Detail::Sample& tile : detail.samples()) {
      const std::string thread = absl::StrCat(
          "Tile ", tile.tile(), " (", absl::StrJoin(tile.roles(), ", "), ")");
      // A tile moves a link's or a stream's bytes while those do.
      slice(thread, "exchange", start + runs * steps.sync(at),
            tile.exchange(at));
      slice(thread, "compute", end - runs * steps.compute(at),
            tile.compute(at));
    }
    return end;
  }

  TraceEvents::Event& Add(std::string_view kind, std::string_view name,
                          int thread) {
    TraceEvents::Event& event = *trace_.add_traceevents();
    event.set_ph(kind);
    event.set_name(name);
    event.set_pid(process_);
    event.set_tid(thread);
    return event;
  }

  // Viewers take a thread's id to be unique over all processes.
  int ThreadId(const std::string& name) {
    constexpr int kIdsPerChip = 10000;
    const auto [entry, is_new] = threads_.try_emplace(
        name, process_ * kIdsPerChip + static_cast<int>(threads_.size()));
    if (is_new)
      Add("M", "thread_name", entry->second).mutable_args()->set_name(name);
    return entry->second;
  }

  // Null for an empty slice, which is left out.
  TraceEvents::Args* Slice(const std::string& thread, std::string_view name,
                           int64_t start, int64_t cycles) {
    if (cycles == 0) return nullptr;
    // Perfetto rounds to nanoseconds, and drops a slice that then overlaps.
    auto nanoseconds = [&](int64_t cycle) {
      return std::round(static_cast<double>(cycle) * 1e9 / clock_hz_);
    };
    TraceEvents::Event& event = Add("X", name, ThreadId(thread));
    event.set_ts(nanoseconds(start) / 1e3);
    event.set_dur((nanoseconds(start + cycles) - nanoseconds(start)) / 1e3);
    event.mutable_args()->set_cycles(cycles);
    event.mutable_args()->set_start_cycle(start);
    return event.mutable_args();
  }

  TraceEvents& trace_;
  int process_;
  double clock_hz_;
  std::map<std::string, int> threads_;
  std::map<std::string, std::vector<int64_t>> row_ends_;
};

// When a stage would have started, had it never waited for the others.
int64_t LatestStart(const Detail& detail) {
  const Detail::Steps& steps = detail.steps();
  int64_t start = 0;
  for (const int64_t end : detail.activities().end())
    start = std::max(start, end);
  for (int at = 0; at < steps.runs_size(); ++at) {
    start -= steps.runs(at) *
             (steps.sync(at) + steps.chip_link(at) + steps.host(at) +
              steps.exchange(at) + steps.compute(at));
  }
  return std::max<int64_t>(start, 0);
}

}  // namespace

std::string ToTrace(const Profile& profile) {
  TraceEvents trace;
  trace.set_displaytimeunit("ns");
  const int stages = std::max(profile.stages_size(), 1);
  const auto chips = static_cast<int>(
      profile.details().empty()
          ? 0
          : stages * std::clamp<int64_t>(profile.replicas(), 1, kMaxReplicas));
  for (int chip = 0; chip < chips; ++chip) {
    const int stage = chip % stages;
    ChipTracer tracer(trace, chip, profile.details(0).clock_hz());
    int64_t now = 0;
    // Segments follow one another.
    for (int i = stage; i < profile.details_size(); i += stages) {
      const Detail& detail = profile.details(i);
      tracer.AddActivities(detail, stages > 1, now);
      if (stages > 1) now += LatestStart(detail);
      now = tracer.AddProgram(detail, now);
    }
  }
  return ToCompactJson(trace);
}

}  // namespace tilewright
