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
#include "runtime/sweep/saved_rows.h"
#include "support/text.h"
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
  ABSL_ASSIGN_OR_RETURN(const Profile profile, subject.Measure(point));
  const int64_t samples = profile.samples();
  row.set_area_mm2(profile.area_mm2());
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
  row.set_watts(profile.watts());
  row.set_joules_per_sample(profile.joules_per_sample());
  if (profile.has_prefill()) {
    row.set_first_token_seconds(profile.first_token_seconds());
    row.set_tokens_per_second_per_user(profile.tokens_per_second_per_user());
    row.set_tokens_per_second(profile.tokens_per_second());
    row.set_joules_per_token(profile.joules_per_token());
  }
  return absl::OkStatus();
}

absl::StatusOr<std::unique_ptr<SweepSubject>> SubjectOfAll(
    absl::Span<const SweptModel> models, const SweepOptions& how) {
  if (models.empty()) return Invalid("a sweep needs a model");
  std::vector<std::pair<std::string, std::unique_ptr<SweepSubject>>> named;
  for (const auto& [name, model] : models) {
    if (std::ranges::count(models, name, &SweptModel::name) > 1)
      return Invalid("the model ", Quoted(name), " is given twice");
    const auto* source = std::get_if<LanguageSource>(&model);
    if (source != nullptr && how.training)
      return Invalid("a language model's folder can't be trained");
    named.emplace_back(name,
                       source != nullptr
                           ? SubjectOf(*source)
                           : SubjectOf(std::get<Model>(model), how.training));
  }
  return named.size() == 1 ? std::move(named[0].second)
                           : SubjectOf(std::move(named));
}

// Refuses what only a language model has, if none is swept.
absl::Status CheckHasLanguage(absl::Span<const SweptModel> models,
                              const SweepOptions& how) {
  if (std::ranges::any_of(models, [](const SweptModel& one) {
        return std::holds_alternative<LanguageSource>(one.model);
      }))
    return absl::OkStatus();
  if (how.language != LanguageOptions())
    return Invalid(
        "there are options for a language model, but no model is one: "
        "none has inputs for past keys and values");
  std::vector<std::string> columns = how.goals.pareto;
  for (const auto& [column, limit] : how.goals.limits)
    columns.push_back(column);
  for (const std::string& column : columns) {
    if (column.find("token") != std::string::npos)
      return Invalid("only a language model has the column ", Quoted(column));
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<SweptModel> OpenToSweep(std::string name,
                                       const std::filesystem::path& path,
                                       absl::Span<const SweepAxis> axes,
                                       const LanguageOptions& language) {
  if (!LanguageSource::IsConfig(path)) {
    ABSL_ASSIGN_OR_RETURN(Model model,
                          Model::Open(path, ExternalWeights::kLeave));
    // Any model may have a batch.
    const bool is_asked =
        language != LanguageOptions() ||
        std::ranges::any_of(axes, [](const SweepAxis& axis) {
          return axis.name != "batch" &&
                 std::ranges::count(LanguageOptionTable(), axis.name,
                                    &LanguageOptionRow::name) > 0;
        });
    if (!is_asked || !LanguageSource::HasCache(model))
      return SweptModel{std::move(name), std::move(model)};
  }
  ABSL_ASSIGN_OR_RETURN(LanguageSource source, LanguageSource::Open(path));
  return SweptModel{std::move(name), std::move(source)};
}

absl::StatusOr<SweepResult> SweepModels(
    absl::Span<const SweptModel> models, absl::Span<const SweepAxis> axes,
    const Options& base, const SweepOptions& how,
    absl::FunctionRef<bool(const SweepResult&)> watch) {
  ABSL_ASSIGN_OR_RETURN(const auto owned, SubjectOfAll(models, how));
  const SweepSubject& subject = *owned;
  std::vector<SweepAxis> all_axes;
  if (models.size() > 1) {
    all_axes.push_back({std::string(kModelAxis)});
    for (const SweptModel& one : models) all_axes[0].values.push_back(one.name);
  }
  all_axes.insert(all_axes.end(), axes.begin(), axes.end());
  if (!base.dump_ir.empty())
    return Invalid(
        "a sweep can't dump IR. Estimate one of its points for that");
  if (base.backend != BackendKind::kSimulator)
    return Invalid("a sweep counts cycles, which the host backend doesn't");
  ABSL_RETURN_IF_ERROR(CheckThreads(base.threads));
  ABSL_ASSIGN_OR_RETURN(
      std::vector<SweepPoint> points,
      SweepPoints(subject, {.options = base, .language = how.language},
                  all_axes));
  // An option that no point can take must not cost the user an earlier table.
  auto check = [&](const SweepPoint& point) { return subject.Check(point); };
  if (std::ranges::none_of(points, &absl::Status::ok, check))
    return check(points[0]);
  SweepResult result;
  for (const SweepAxis& axis : all_axes) result.add_axes(axis.name);
  ABSL_RETURN_IF_ERROR(StateGoals(how.goals, result));
  ABSL_RETURN_IF_ERROR(CheckHasLanguage(models, how));
  ABSL_ASSIGN_OR_RETURN(SavedRows saved, SavedRows::Open(how.resume, subject));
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
      SweepPoint& point = points[i];
      point.options.threads = threads / at_once;
      point.options.on_phase = nullptr;
      point.options.what_if = false;
      std::unique_lock lock(mutex);
      const std::optional<Row> known = saved.Find(point);
      lock.unlock();
      Row row = known.value_or(Row());
      row.mutable_values()->Assign(point.values.begin(), point.values.end());
      if (!known) row.set_error(Measure(subject, point, row).message());
      lock.lock();
      saved.Add(point, row);
      finished[i] = std::move(row);
    }
  };
  std::vector<std::future<void>> workers(at_once);
  for (auto& worker : workers) worker = std::async(std::launch::async, work);
  // If anything throws, the workers must not go on to the end.
  const absl::Cleanup stop = [&] { next = points.size(); };
  absl::Status written;
  auto publish = [&] {
    if (const std::scoped_lock lock(mutex);
        std::ssize(finished) > result.rows_size()) {
      result.clear_rows();
      for (const auto& [index, row] : finished) *result.add_rows() = row;
      JudgeRows(models.size() > 1, result);
      written.Update(saved.Write());
    }
    if (!watch(result) || !written.ok()) next = points.size();
  };
  for (auto& worker : workers) {
    constexpr std::chrono::milliseconds kInterval(100);
    while (worker.wait_for(kInterval) != std::future_status::ready) publish();
    worker.get();
  }
  publish();
  ABSL_RETURN_IF_ERROR(written);
  if (result.rows_size() == result.points() &&
      std::ranges::none_of(result.rows(), &std::string::empty, &Row::error)) {
    return Invalid(result.rows(0).error());
  }
  return result;
}

absl::StatusOr<SweepResult> Sweep(
    const Model& model, absl::Span<const SweepAxis> axes, const Options& base,
    const std::optional<TrainingOptions>& training,
    absl::FunctionRef<bool(const SweepResult&)> watch) {
  return SweepModels({{"", model}}, axes, base, {.training = training}, watch);
}

}  // namespace tilewright
