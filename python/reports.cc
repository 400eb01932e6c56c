// The Python extension's part for pages, traces and sweeps.

#include "backend/timing/joint_profile.h"
#include "nanobind/stl/pair.h"
#include "nanobind/stl/variant.h"
#include "python/binding.h"
#include "report/json.h"
#include "report/page.h"
#include "report/sweep_files.h"
#include "report/sweep_table.h"
#include "report/trace.h"
#include "runtime/sweep/sweep.h"
#include "support/files.h"

namespace tilewright {
namespace {

using Path = std::filesystem::path;

// `watch` gets the rows that have finished and the count of all.
SweepResult RunSweep(
    const std::vector<SweptModel>& models,
    const std::vector<std::pair<std::string, std::vector<std::string>>>& varied,
    const Options& options, const SweepOptions& how, SweepFiles& files,
    const nb::callable& watch) {
  std::vector<SweepAxis> axes;
  axes.reserve(varied.size());
  for (const auto& [name, values] : varied) axes.push_back({name, values});
  SweepResult result = Call([&] {
    return SweepModels(
        models, axes, options, how, [&](const SweepResult& sweep) {
          const bool is_written = files.Update(sweep);
          const nb::gil_scoped_acquire locked;
          return nb::cast<bool>(watch(sweep.rows_size(), sweep.points())) &&
                 is_written;
        });
  });
  Check(files.status());
  return result;
}

}  // namespace

void BindReports(nb::module_& module) {
  nb::class_<Comparison>(module, "Comparison")
      .def("json", [](const Comparison& one) { return ToJson(one); });
  nb::class_<Profile>(module, "Profile")
      .def("json", [](const Profile& profile) { return ToJson(profile); })
      .def(
          "write_page",
          [](const Profile& profile, const Path& path, std::string title,
             std::vector<double> losses, std::optional<Comparison> comparison) {
            const PageExtras extras{std::move(title), std::move(losses),
                                    std::move(comparison)};
            Call([&] { return WriteFile(path, ToPage(profile, extras)); });
          },
          nb::arg(), nb::arg(), nb::arg(), nb::arg().none())
      .def("write_language_page",
           [](const Profile& profile, const Path& path, std::string title,
              const SpeedCurves& curves) {
             const PageExtras extras{.title = std::move(title),
                                     .curves = curves};
             Call([&] { return WriteFile(path, ToPage(profile, extras)); });
           })
      .def("write_trace", [](const Profile& profile, const Path& path) {
        Call([&] { return WriteFile(path, ToTrace(profile)); });
      });
  module.def("join_profiles", [](const std::vector<Profile>& graphs) {
    return JoinProfiles(graphs);
  });
  module.def("check_results", [](const Paths& sources, const Paths& results) {
    Check(CheckResults(sources, results));
  });
  nb::class_<SweepFiles>(module, "SweepFiles")
      .def(nb::init<Path, Path, std::string>());
  nb::class_<SweepResult>(module, "SweepResult")
      .def("json", [](const SweepResult& sweep) { return ToJson(sweep); })
      .def("table", [](const SweepResult& sweep) { return Tabulate(sweep); });
  nb::class_<SweptModel>(module, "SweptModel")
      .def(nb::init<std::string, Model>())
      .def_prop_ro("model", [](const SweptModel& one) { return one.model; });
  module.def("open_to_sweep", [](const std::string& name, const Path& path,
                                 const std::vector<std::string>& varied,
                                 const LanguageOptions& language) {
    std::vector<SweepAxis> axes;
    axes.reserve(varied.size());
    for (const std::string& axis : varied) axes.push_back({axis});
    return Call([&] { return OpenToSweep(name, path, axes, language); });
  });
  module.def("sweep_options", [](std::optional<TrainingOptions> training,
                                 const LanguageOptions& language,
                                 std::map<std::string, double> limits,
                                 std::vector<std::string> pareto, Path resume) {
    return SweepOptions{std::move(training),
                        language,
                        {std::move(limits), std::move(pareto)},
                        std::move(resume)};
  });
  nb::class_<SweepOptions>(module, "SweepOptions").doc() =
      "All that a sweep is told besides its axes.";
  module.def("sweep", RunSweep);
}

}  // namespace tilewright
