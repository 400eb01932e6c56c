#include "runtime/sweep/sweep.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <future>
#include <map>
#include <mutex>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "backend/timing/activity.h"
#include "support/thread_pool.h"

namespace tilewright {
namespace {

using Row = SweepResult::Row;

void SetBottlenecks(const Profile& profile, Row& row) {
  using Share = std::pair<std::string_view, double>;
  const Profile::Busy& busy = profile.busy();
  const Share busiest = std::ranges::max(
      {Share("tiles", busy.tiles()), Share("network", busy.network()),
       Share("memory", busy.memory()), Share("host", busy.host()),
       Share("chip_link", busy.chip_link())},
      {}, &Share::second);
  row.set_busiest(busiest.first);
  row.set_busiest_share(busiest.second);
  row.set_bound(BoundOf(profile.cycles(), profile.has_dram()));
}

absl::Status Measure(const SweepSubject& subject, const SweepPoint& point,
                     Row& row) {
  ABSL_ASSIGN_OR_RETURN(const SweepSubject::Measured measured,
                        subject.Measure(point));
  const auto& [profile, samples] = measured;
  row.set_fits(profile.fits());
  row.set_peak_tile_bytes(profile.memory().peak_tile_bytes());
  row.set_total_tile_bytes(profile.chips() * profile.tiles() *
                           profile.memory().tile_bytes());
  row.set_peak_layer(profile.memory().peak_layer());
  *row.mutable_decisions() = profile.decisions();
  if (!profile.fits()) return absl::OkStatus();

  row.set_seconds(profile.seconds());
  row.set_runs_per_second(profile.runs_per_second());
  // Where runs don't overlap, this has the bits of samples / seconds.
  row.set_samples_per_second(
      profile.seconds() > 0 &&
              profile.runs_per_second() == 1 / profile.seconds()
          ? static_cast<double>(samples) / profile.seconds()
          : static_cast<double>(samples) * profile.runs_per_second());
  SetBottlenecks(profile, row);
  *row.mutable_not_timed() = profile.not_timed();
  row.set_cycles(profile.cycles().total());
  row.set_utilisation(profile.utilisation());
  if (profile.has_prefill()) {
    row.set_first_token_seconds(profile.first_token_seconds());
    row.set_tokens_per_second_per_user(profile.tokens_per_second_per_user());
    row.set_tokens_per_second(profile.tokens_per_second());
  }
  return absl::OkStatus();
}

bool Beats(const Row& a, const Row& b) {
  auto no_worse = [](const Row& x, const Row& y) {
    return x.seconds() <= y.seconds() &&
           x.samples_per_second() >= y.samples_per_second() &&
           x.total_tile_bytes() <= y.total_tile_bytes();
  };
  return a.fits() && no_worse(a, b) && !no_worse(b, a);
}

void SetRows(const std::map<size_t, Row>& finished, SweepResult& result) {
  result.clear_rows();
  for (const auto& [index, row] : finished) {
    Row& added = *result.add_rows() = row;
    added.set_pareto(row.fits() &&
                     std::ranges::none_of(finished, [&](const auto& other) {
                       return Beats(other.second, added);
                     }));
  }
}

absl::StatusOr<SweepResult> SweepOver(
    const SweepSubject& subject, absl::Span<const SweepAxis> axes,
    const SweepPoint& origin,
    absl::FunctionRef<bool(const SweepResult&)> watch) {
  const Options& base = origin.options;
  if (!base.dump_ir.empty())
    return Invalid(
        "a sweep can't dump IR. Estimate one of its points for that");
  if (base.backend != BackendKind::kSimulator)
    return Invalid("a sweep counts cycles, which the host backend doesn't");
  ABSL_RETURN_IF_ERROR(CheckThreads(base.threads));
  ABSL_ASSIGN_OR_RETURN(std::vector<SweepPoint> points,
                        SweepPoints(subject, origin, axes));
  // An option that no point can take must not cost the user an earlier table.
  auto check = [&](const SweepPoint& point) { return subject.Check(point); };
  if (std::ranges::none_of(points, &absl::Status::ok, check))
    return check(points[0]);
  SweepResult result;
  for (const SweepAxis& axis : axes) result.add_axes(axis.name);
  for (const std::string& warning : subject.warnings())
    result.add_warnings(warning);
  result.set_points(std::ssize(points));
  if (!watch(result)) return result;

  const int threads = ThreadPool(base.threads).threads();
  const int at_once = std::min(threads, static_cast<int>(points.size()));
  std::atomic<size_t> next = 0;
  std::mutex mutex;
  std::map<size_t, Row> finished;
  auto work = [&] {
    for (size_t i = next++; i < points.size(); i = next++) {
      auto& [values, options, language] = points[i];
      options.threads = threads / at_once;
      options.on_phase = nullptr;
      Row row;
      row.mutable_values()->Assign(values.begin(), values.end());
      row.set_error(Measure(subject, points[i], row).message());
      const std::scoped_lock lock(mutex);
      finished[i] = std::move(row);
    }
  };
  std::vector<std::future<void>> workers(at_once);
  for (auto& worker : workers) worker = std::async(std::launch::async, work);
  // If anything throws, the workers must not go on to the end.
  const absl::Cleanup stop = [&] { next = points.size(); };
  auto publish = [&] {
    if (const std::scoped_lock lock(mutex);
        std::ssize(finished) > result.rows_size()) {
      SetRows(finished, result);
    }
    if (!watch(result)) next = points.size();
  };
  for (auto& worker : workers) {
    constexpr std::chrono::milliseconds kInterval(100);
    while (worker.wait_for(kInterval) != std::future_status::ready) publish();
    worker.get();
  }
  publish();
  if (result.rows_size() == result.points() &&
      std::ranges::none_of(result.rows(), &std::string::empty, &Row::error)) {
    return Invalid(result.rows(0).error());
  }
  return result;
}

}  // namespace

absl::StatusOr<SweepResult> Sweep(
    const Model& model, absl::Span<const SweepAxis> axes, const Options& base,
    const std::optional<TrainingOptions>& training,
    absl::FunctionRef<bool(const SweepResult&)> watch) {
  return SweepOver(*SubjectOf(model, training), axes, {.options = base}, watch);
}

absl::StatusOr<SweepResult> Sweep(
    const LanguageSource& source, absl::Span<const SweepAxis> axes,
    const Options& base, const LanguageOptions& language,
    absl::FunctionRef<bool(const SweepResult&)> watch) {
  return SweepOver(*SubjectOf(source), axes,
                   {.options = base, .language = language}, watch);
}

}  // namespace tilewright
