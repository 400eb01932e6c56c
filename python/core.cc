// The Python extension. It passes plain values, and the package around it turns
// them into numpy arrays and dicts.

#include <utility>

#include "compiler/option_table.h"
#include "importer/functions.h"
#include "importer/tensor_proto.h"
#include "nanobind/stl/variant.h"
#include "python/binding.h"
#include "runtime/compare/compare.h"
#include "runtime/compare/suggestion.h"
#include "runtime/compile_to_file.h"
#include "runtime/inference_session.h"
#include "support/version.h"

namespace tilewright {
namespace {

nb::object ShapeOf(const Declaration& port) {
  if (!port.shape) return nb::none();
  nb::list dims;
  for (const Dimension& dim : *port.shape) {
    dims.append(dim.size || dim.name.empty() ? nb::cast(dim.size)
                                             : nb::cast(dim.name));
  }
  return dims;
}

void BindModel(nb::module_& module) {
  nb::class_<Declaration>(module, "Declaration")
      .def_ro("name", &Declaration::name)
      .def_prop_ro(
          "dtype",
          [](const Declaration& port) { return absl::StrCat(port.dtype); })
      .def_prop_ro("onnx_type",
                   [](const Declaration& port) {
                     return port.has_type ? OnnxTypeName(port.dtype)
                                          : "undefined";
                   })
      .def_prop_ro("shape", ShapeOf)
      .def_ro("is_sequence", &Declaration::is_sequence)
      .def_ro("is_optional", &Declaration::is_optional)
      .def_ro("labels", &Declaration::labels)
      .def_ro("keys", &Declaration::keys);
  nb::class_<Model>(module, "Model")
      .def("files", &Model::files)
      .def("inputs", &Model::inputs)
      .def("optional_inputs", &Model::optional_inputs)
      .def("outputs", &Model::outputs);
  nb::enum_<ExternalWeights>(module, "ExternalWeights")
      .value("READ", ExternalWeights::kRead)
      .value("LEAVE", ExternalWeights::kLeave);
  module.def("load_model",
             [](const std::filesystem::path& path, ExternalWeights external) {
               return Call([&] { return Model::Open(path, external); });
             });
  module.def("register_function", [](const std::string& domain,
                                     const std::string& op_type,
                                     const nb::bytes& function, bool is_text) {
    using enum importer::FunctionForm;
    Check(importer::RegisterFunction(domain, op_type,
                                     {function.c_str(), function.size()},
                                     is_text ? kText : kBytes));
  });
  module.def("parse_model",
             [](const nb::bytes& bytes, ExternalWeights external) {
               const std::string_view view(bytes.c_str(), bytes.size());
               return Call([&] { return Model::OpenBytes(view, external); });
             });
}

void BindTarget(nb::module_& module) {
  nb::class_<Target>(module, "Target",
                     "A chip. str() gives it as a target file.")
      .def_prop_ro(
          "name",
          [](const Target& target) { return std::string(target.name()); })
      .def_prop_ro("tiles", &Target::tiles)
      .def_prop_ro("tile_bytes", &Target::tile_bytes)
      .def_prop_ro("clock_hz", &Target::clock_hz)
      .def("__str__", TargetText)
      .def(
          "__eq__",
          [](const Target& a, const Target& b) {
            return TargetText(a) == TargetText(b);
          },
          nb::is_operator())
      .def("__hash__",
           [](const Target& target) {
             return std::hash<std::string>()(TargetText(target));
           })
      .def("__getstate__", TargetText)
      .def("__setstate__", [](Target& target, const std::string& text) {
        new (&target) Target(Call([&] { return ParseTarget(text); }));
      });
  module.def("load_target", [](const std::filesystem::path& name) {
    return Call([&] { return LoadTarget(name.string()); });
  });
  module.def("target_files", [](const std::filesystem::path& name) {
    return TargetFiles(name.string());
  });
  module.def("with_field", [](const Target& target, const std::string& field,
                              const std::string& value) {
    return Call([&] { return WithField(target, field, value); });
  });
}

void BindOptions(nb::module_& module) {
  nb::class_<Options>(module, "Options")
      .def("__init__",
           [](Options* self, Target target) {
             new (self) Options{std::move(target)};
           })
      .def("add_calibration", [](Options& options, const Feeds& feeds) {
        options.calibration.push_back(ToTensors(feeds));
      });
  using enum OptionRow::Kind;
  nb::enum_<OptionRow::Kind>(module, "OptionKind")
      .value("SWITCH", kSwitch)
      .value("CHOICE", kChoice)
      .value("CHOICES", kChoiceByGlob)
      .value("COUNT", kCount)
      .value("BYTES", kBytes)
      .value("FOLDER", kFolder)
      .value("NAMES", kNames)
      .value("SIZES", kSizeByName)
      .value("SHAPES", kShapeByName)
      .value("TEXTS", kTextByName);
  nb::class_<OptionRow>(module, "OptionRow")
      .def_ro("name", &OptionRow::name)
      .def_ro("choices", &OptionRow::choices)
      .def_ro("least", &OptionRow::least)
      .def_ro("kind", &OptionRow::kind)
      .def("set", [](const OptionRow& row, Options& options,
                     const std::string& key, const nb::bytes& value) {
        Check(row.set(options, key, {value.c_str(), value.size()}));
      });
  module.def("option_table", [] {
    return std::vector(OptionTable().begin(), OptionTable().end());
  });
}

void Bind(nb::module_& module) {
  module.attr("version") = kRelease;
  BindTarget(module);
  BindTraining(module);
  BindOptions(module);
  BindNetwork(module);
  BindPlanning(module);
  BindReports(module);

  BindLanguage(module);
  BindModel(module);

  nb::class_<InferenceSession>(module, "Session")
      .def("model",
           [](const InferenceSession& session) { return session.model(); })
      .def("run",
           [](InferenceSession& session, const Feeds& feeds) {
             const TensorMap tensors = ToTensors(feeds);
             std::vector<std::string> warnings;
             const TensorMap outputs =
                 Call([&] { return session.RunAndWarn(tensors, warnings); });
             return std::tuple(FromTensors(outputs), warnings);
           })
      .def("report", [](InferenceSession& session) {
        return Call([&] { return session.Report(); });
      });
  module.def("create_session", [](const Model& model, const Options& options) {
    return Call([&] { return InferenceSession::Create(model, options); });
  });
  module.def("is_executable", IsExecutable);
  module.def("load_session", [](const std::filesystem::path& path,
                                const Options& options, bool names_target) {
    LoadOptions how{.threads = options.threads,
                    .checked = options.checked,
                    .chips = options.chips,
                    .seed = options.seed};
    if (names_target) how.target = options.target;
    return Call([&] { return InferenceSession::Load(path, how); });
  });
  module.def("compile", [](const Model& model, const Options& options,
                           const std::filesystem::path& path) {
    return Call([&] { return CompileToFile(model, options, path); });
  });
  module.def("estimate", [](const Model& model, const Options& options,
                            const Feeds& feeds) {
    const TensorMap tensors = ToTensors(feeds);
    return Call([&] { return Estimate(model, options, tensors); });
  });
  module.def("compare", [](const Model& model, const Options& options,
                           const Feeds& feeds, std::optional<double> tolerance,
                           std::optional<double> max_error) {
    TensorMap tensors = ToTensors(feeds);
    Check(CheckOptions(model, options));
    const std::vector<std::string> random = Call(
        [&] { return AddRandomFeeds(model, options, options.seed, tensors); });
    Comparison comparison = Call([&] {
      return Compare(model, options, tensors,
                     tolerance.value_or(kDefaultTolerance));
    });
    if (max_error) {
      *comparison.mutable_suggestion() = Call([&] {
        return SuggestWideLayers(model, options, tensors, *max_error);
      });
    }
    return std::tuple(comparison, random);
  });
}

}  // namespace
}  // namespace tilewright

NB_MODULE(_core, module) {
  // Objects that outlive the interpreter's shutdown are the user's, not leaks.
  nanobind::set_leak_warnings(false);
  tilewright::Bind(module);
}
