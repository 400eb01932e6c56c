// The Python extension's part for language models.

#include "python/binding.h"
#include "runtime/language/language_model.h"

namespace tilewright {

void BindLanguage(nb::module_& module) {
  nb::class_<LanguageSource>(module, "LanguageSource")
      .def("files", &LanguageSource::files);
  module.def("open_language_source", [](const std::filesystem::path& path) {
    return Call([&] { return LanguageSource::Open(path); });
  });

  nb::class_<LanguageOptions>(module, "LanguageOptions")
      .def("__init__", [](LanguageOptions* self,
                          const std::map<std::string, std::string>& texts) {
        new (self) LanguageOptions();
        for (const LanguageOptionRow& row : LanguageOptionTable()) {
          if (texts.contains(row.name))
            Check(row.Set(texts.at(row.name), *self));
        }
      });
  module.def("language_option_names", [] {
    std::vector<std::string> names;
    for (const LanguageOptionRow& row : LanguageOptionTable())
      names.emplace_back(row.name);
    return names;
  });

  nb::class_<SpeedCurves>(module, "SpeedCurves").doc() = "What a page plots.";
  using Count = std::optional<int64_t>;
  using Number = std::optional<double>;
  nb::class_<LanguageModel>(module, "LanguageModel")
      .def("estimate",
           [](const LanguageModel& model, Count prompt, Count added) {
             return Call([&] { return model.Estimate(prompt, added); });
           })
      .def("generate",
           [](LanguageModel& model, const std::vector<Tokens>& prompts,
              int64_t count, Number temperature, Count top_k, Number top_p,
              std::optional<uint64_t> seed, std::optional<Tokens> ends) {
             const GenerateOptions how{count, temperature, top_k,
                                       top_p, seed,        std::move(ends)};
             return Call([&] { return model.Generate(prompts, how); });
           })
      .def("logits",
           [](LanguageModel& model, const Tokens& ids) {
             return FromTensors(
                 {{"logits", Call([&] { return model.Logits(ids); })}});
           })
      .def("perplexity",
           [](LanguageModel& model, const Tokens& ids) {
             return Call([&] { return model.Perplexity(ids); });
           })
      .def("report",
           [](LanguageModel& model) {
             return Call([&] { return model.Report(); });
           })
      .def("with_what_ifs",
           [](const LanguageModel& model, const Profile& report) {
             return Call([&] { return model.WithWhatIfs(report); });
           })
      .def("curves",
           [](const LanguageModel& model, const Profile& report) {
             return Call([&] { return model.Curves(report); });
           })
      .def("compilations", &LanguageModel::compilations)
      .def("context", &LanguageModel::context);
  module.def("create_language_model",
             [](const LanguageSource& source, const Options& options,
                const LanguageOptions& language) {
               return Call([&] {
                 return LanguageModel::Create(source, options, language);
               });
             });
}

}  // namespace tilewright
