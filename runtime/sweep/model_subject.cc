#include "absl/algorithm/container.h"
#include "absl/strings/numbers.h"
#include "runtime/absent_weights.h"
#include "runtime/inference_session.h"
#include "runtime/replicas/chips.h"
#include "runtime/sweep/subject.h"
#include "runtime/training/training_session.h"
#include "support/suggestion.h"
#include "support/text.h"

namespace tilewright {
namespace {

std::vector<std::string> OpenDimensions(const Model& model) {
  std::vector<std::string> names;
  for (const Declaration& input : model.inputs()) {
    for (const Dimension& dim :
         input.shape.value_or(std::vector<Dimension>())) {
      if (!dim.size && !dim.name.empty()) names.push_back(dim.name);
    }
  }
  return names;
}

absl::Status SetBatch(const Model& model, int64_t batch, Options& options) {
  auto is_weight = [&](const std::string& name) {
    return absl::c_any_of(options.weight_inputs, [&](const std::string& glob) {
      return MatchesGlob(glob, name);
    });
  };
  for (const Declaration& input : model.inputs()) {
    if (!input.shape || input.shape->empty() || is_weight(input.name)) continue;
    const Dimension& first = input.shape->front();
    if (first.size.value_or(batch) != batch) {
      return Invalid("the model fixes axis 0 of ", Quoted(input.name), " at ",
                     first.size.value_or(0), ". Export it with that axis open");
    }
    if (!first.size && !first.name.empty()) options.dims[first.name] = batch;
  }
  for (auto& [name, shape] : options.shapes) {
    if (!shape.empty() && !is_weight(name)) shape[0] = batch;
  }
  return absl::OkStatus();
}

// A whole shape would otherwise hide the dimension's size.
void SetDimension(const Model& model, const std::string& name, int64_t size,
                  Options& options) {
  options.dims[name] = size;
  for (const Declaration& input : model.inputs()) {
    const auto given = options.shapes.find(input.name);
    if (given == options.shapes.end() || !input.shape) continue;
    for (size_t i = 0; i < std::min(input.shape->size(), given->second.size());
         ++i) {
      if ((*input.shape)[i].name == name) given->second[i] = size;
    }
  }
}

// Writes a value of any of the types in TrainingOptions.
template <typename T>
std::string TextOf(const T& value) {
  if constexpr (std::is_same_v<T, std::string>) {
    return Quoted(value);
  } else if constexpr (std::is_arithmetic_v<T> || std::is_enum_v<T>) {
    return absl::StrFormat("%a ", static_cast<double>(value));
  } else if constexpr (requires { value.has_value(); }) {
    return value ? TextOf(*value) : "none ";
  } else if constexpr (requires { value.index(); }) {
    return TextOf(value.index()) +
           std::visit([](const auto& one) { return TextOf(one); }, value);
  } else if constexpr (requires { value.first; }) {
    return TextOf(value.first) + TextOf(value.second);
  } else {
    std::string text = "(";
    if constexpr (std::ranges::range<T>) {
      for (const auto& item : value) text += TextOf(item);
    } else {
      ForEachField(value, [&](std::string_view, const auto& field) {
        text += TextOf(field);
      });
    }
    return text + ")";
  }
}

class ModelSubject : public SweepSubject {
 public:
  ModelSubject(Model model, std::optional<TrainingOptions> training)
      : model_(std::move(model)), training_(std::move(training)) {}

  std::vector<std::string> axes() const override {
    std::vector<std::string> names = OpenDimensions(model_);
    names.emplace_back("batch");
    return names;
  }

  std::string DescribeAxes() const override {
    return "batch, a field of the target or an open dimension of the model";
  }

  absl::Status Set(const std::string& axis, const std::string& value,
                   SweepPoint& point) const override {
    int64_t size = 0;
    if (!absl::SimpleAtoi(value, &size) || size < 1)
      return Invalid("expected a whole number from 1 up");
    if (!absl::c_linear_search(OpenDimensions(model_), axis))
      return SetBatch(model_, size, point.options);
    SetDimension(model_, axis, size, point.options);
    return absl::OkStatus();
  }

  absl::Status Check(const SweepPoint& point) const override {
    const absl::StatusOr<Options> own =
        training_ ? OptionsOfReplica(point.options, training_->replicas)
                  : point.options;
    ABSL_RETURN_IF_ERROR(own.status());
    ABSL_RETURN_IF_ERROR(CheckOptions(model_, *own));
    return WithWeightInputs({model_, *own}).status();
  }

  absl::StatusOr<Profile> Measure(const SweepPoint& point) const override {
    ABSL_ASSIGN_OR_RETURN(Estimated subject,
                          WithWeightInputs({model_, point.options}));
    auto& [model, options, feeds] = subject;
    options.checks_remedies = false;
    return training_ ? EstimateTraining(model, *training_, options)
                     : Estimate(model, options);
  }

  Paths files() const override { return model_.files(); }

  std::string Identity(const SweepPoint& /*point*/) const override {
    return stamp_ + (training_ ? TextOf(*training_) : "");
  }

  std::vector<std::string> warnings() const override {
    Profile notes;
    WarnOfMissingWeights(model_, notes);
    return {notes.warnings().begin(), notes.warnings().end()};
  }

 private:
  Model model_;
  std::optional<TrainingOptions> training_;
  std::string stamp_ = StampOf(model_.files());
};

}  // namespace

std::unique_ptr<SweepSubject> SubjectOf(
    Model model, std::optional<TrainingOptions> training) {
  return std::make_unique<ModelSubject>(std::move(model), std::move(training));
}

}  // namespace tilewright
