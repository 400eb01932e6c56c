#include "runtime/feeds.h"

#include <algorithm>
#include <random>
#include <set>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/str_join.h"
#include "compiler/option_checks.h"
#include "support/text.h"

namespace tilewright {
namespace {

// "f32[batch,3,?]".
std::string Describe(const Declaration& input) {
  if (!input.shape) return absl::StrCat(input.dtype, " of any shape");
  auto one = [](std::string* out, const Dimension& dim) {
    *out += dim.size           ? absl::StrCat(*dim.size)
            : dim.name.empty() ? "?"
                               : dim.name;
  };
  return absl::StrCat(input.dtype, "[", absl::StrJoin(*input.shape, ",", one),
                      "]");
}

absl::StatusOr<const Declaration*> FindInput(const Model& model,
                                             const std::string& name) {
  for (const auto* inputs : {&model.inputs(), &model.optional_inputs()}) {
    const auto input = std::ranges::find(*inputs, name, &Declaration::name);
    if (input != inputs->end()) return &*input;
  }
  std::vector<std::string> names;
  for (const Declaration& input : model.inputs()) names.push_back(input.name);
  return Invalid("the model has no input ", Quoted(name), ". It takes ",
                 names.empty() ? "none" : QuotedList(names),
                 model.has_graph() ? ""
                                   : ". In an executable, optional inputs are "
                                     "fixed at their defaults");
}

absl::Status CheckType(const Declaration& input, const TensorType& type) {
  ABSL_RETURN_IF_ERROR(
      InContext(CheckShape(type.shape), "the input " + Quoted(input.name)));
  auto allows = [](const Dimension& dim, int64_t size) {
    return dim.size.value_or(size) == size;
  };
  if (type.dtype == input.dtype &&
      (!input.shape || std::ranges::equal(*input.shape, type.shape, allows))) {
    return absl::OkStatus();
  }
  return Invalid("the input ", Quoted(input.name), " is given ", type,
                 ", but the model takes ", Describe(input));
}

using Sizes = std::map<std::string, int64_t>;

// Adds the symbols that `sizes` lacks, from a shape that is given for the
// input.
void AddSymbols(const Declaration& input, const Dims& shape, Sizes& sizes) {
  if (!input.shape || input.shape->size() != shape.size()) return;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (const Dimension& dim = (*input.shape)[axis]; !dim.size)
      sizes.try_emplace(dim.name, shape[axis]);
  }
}

absl::StatusOr<TensorType> TypeOf(const Declaration& input,
                                  const Sizes& sizes) {
  auto open = [&](std::string_view what, std::string_view remedy) {
    return absl::FailedPreconditionError(
        absl::StrCat("the input ", Quoted(input.name), " is ", Describe(input),
                     ", and ", what, " is open. Give ", remedy));
  };
  constexpr std::string_view kWholeShape = "its shape, with --shape or shapes=";
  if (!input.shape) return open("its rank", kWholeShape);
  TensorType type{input.dtype, {}};
  for (const Dimension& dim : *input.shape) {
    const auto given = sizes.find(dim.name);
    if (!dim.size && dim.name.empty())
      return open(absl::StrCat("axis ", type.rank()), kWholeShape);
    if (!dim.size && given == sizes.end()) {
      return open(Quoted(dim.name), "its size, with --dim or dims=");
    }
    type.shape.push_back(dim.size ? *dim.size : given->second);
  }
  ABSL_RETURN_IF_ERROR(CheckType(input, type));
  return type;
}

// Moves the feeds of a sequence or an optional to `bindings`, with their mark.
absl::Status BindParts(const Declaration& input, TensorMap& feeds,
                       Bindings& bindings) {
  const std::string& name = input.name;
  const Tensor mark(TensorType{input.dtype, {0}});
  if (feeds.contains(name)) {
    return input.is_sequence
               ? Invalid("the input ", Quoted(name),
                         " is a sequence. Give its ", "tensors as ",
                         Quoted(ElementName(name, 0)), " and so on")
               : absl::OkStatus();
  }
  if (input.is_sequence && feeds.contains(ElementName(name, 0)))
    feeds.try_emplace(SequenceMark(name), mark);
  if (input.is_optional && PartNames(name, feeds).empty())
    feeds[NothingMark(name)] = mark;
  for (const std::string& part : PartNames(name, feeds)) {
    const Tensor tensor = feeds.extract(part).mapped();
    ABSL_RETURN_IF_ERROR(CheckType({part, input.dtype}, tensor.type()));
    bindings[part] = {tensor.type(), tensor};
  }
  return absl::OkStatus();
}

absl::StatusOr<Bindings> BindEach(const Model& model, TensorMap feeds) {
  Bindings bindings;
  for (const Declaration& input : model.inputs()) {
    if (!input.is_plain())
      ABSL_RETURN_IF_ERROR(BindParts(input, feeds, bindings));
  }
  for (auto& [name, tensor] : feeds) {
    ABSL_ASSIGN_OR_RETURN(const Declaration* input, FindInput(model, name));
    if (input->shape && input->shape->empty() && tensor.elements() == 1)
      tensor = tensor.Reshaped({});
    ABSL_RETURN_IF_ERROR(CheckType(*input, tensor.type()));
    bindings[name] = {tensor.type(), tensor};
  }
  return bindings;
}

absl::Status CheckNames(const Model& model, const Options& options) {
  if (options.weights.empty() && options.layer_precisions.empty() &&
      options.layer_conv.empty())
    return absl::OkStatus();
  std::vector<std::string> weights = model.WeightNames();
  for (const Declaration& input : model.inputs()) {
    if (!options.weight_inputs.empty()) weights.push_back(input.name);
  }
  return CheckGlobs(options, weights, model.NodeNames());
}

}  // namespace

absl::Status CheckOptions(const Model& model, const Options& options) {
  ABSL_RETURN_IF_ERROR(CheckCommonOptions(options));
  ABSL_RETURN_IF_ERROR(CheckNames(model, options));
  for (size_t i = 0; i < options.calibration.size(); ++i) {
    ABSL_RETURN_IF_ERROR(
        InContext(BindFeeds(model, options.calibration[i]).status(),
                  absl::StrCat("calibration sample ", i)));
  }
  for (const auto& [name, shape] : options.shapes) {
    ABSL_ASSIGN_OR_RETURN(const Declaration* input, FindInput(model, name));
    if (input->is_sequence)
      return Invalid("the input ", Quoted(name),
                     " is a sequence, with no one shape");
    ABSL_RETURN_IF_ERROR(CheckType(*input, {input->dtype, shape}));
  }
  std::set<std::string> symbols;
  for (const Declaration& input : model.inputs()) {
    for (const Dimension& dim :
         input.shape.value_or(std::vector<Dimension>())) {
      if (!dim.size && !dim.name.empty()) symbols.insert(dim.name);
    }
  }
  for (const auto& [name, size] : options.dims) {
    if (!symbols.contains(name)) {
      return Invalid(
          "the model has no open dimension ", Quoted(name), ". It has ",
          symbols.empty()
              ? "none with a name"
              : QuotedList(std::vector(symbols.begin(), symbols.end())));
    }
    if (size < 0)
      return Invalid("the dimension ", Quoted(name), " is given the size ",
                     size);
  }
  return absl::OkStatus();
}

absl::StatusOr<Bindings> BindFeeds(const Model& model, const TensorMap& feeds) {
  ABSL_ASSIGN_OR_RETURN(Bindings bindings, BindEach(model, feeds));
  for (const Declaration& input : model.inputs()) {
    if (PartNames(input.name, bindings).empty()) {
      return Invalid("the input ", Quoted(input.name), ", ", Describe(input),
                     ", is not fed");
    }
  }
  return bindings;
}

absl::StatusOr<Bindings> BindInputs(const Model& model, const Options& options,
                                    const TensorMap& feeds) {
  ABSL_ASSIGN_OR_RETURN(Bindings bindings, BindEach(model, feeds));
  Sizes sizes = options.dims;
  for (const Declaration& input : model.inputs()) {
    if (const auto given = options.shapes.find(input.name);
        given != options.shapes.end())
      bindings.try_emplace(input.name, Binding{{input.dtype, given->second}});
    if (const auto bound = bindings.find(input.name); bound != bindings.end())
      AddSymbols(input, bound->second.type.shape, sizes);
  }
  for (const Declaration& input : model.inputs()) {
    if (!PartNames(input.name, bindings).empty()) continue;
    if (input.is_sequence) {
      return absl::FailedPreconditionError(
          absl::StrCat("the input ", Quoted(input.name),
                       " is a sequence of open length, so it must be fed"));
    }
    ABSL_ASSIGN_OR_RETURN(bindings[input.name].type, TypeOf(input, sizes));
  }
  return bindings;
}

absl::StatusOr<Binding> BindInput(const Declaration& input,
                                  const Options& options,
                                  const TensorMap& feeds) {
  Binding bound;
  if (const auto fed = feeds.find(input.name); fed != feeds.end()) {
    bound = {fed->second.type(), fed->second};
  } else if (options.shapes.contains(input.name)) {
    bound = {{input.dtype, options.shapes.at(input.name)}};
  } else {
    ABSL_ASSIGN_OR_RETURN(bound.type, TypeOf(input, options.dims));
  }
  ABSL_RETURN_IF_ERROR(CheckType(input, bound.type));
  return bound;
}

absl::StatusOr<std::vector<std::string>> AddRandomFeeds(const Model& model,
                                                        const Options& options,
                                                        uint64_t seed,
                                                        TensorMap& feeds) {
  ABSL_ASSIGN_OR_RETURN(const Bindings bindings,
                        BindInputs(model, options, feeds));
  // The standard fixes this engine's numbers, but not its distributions'.
  std::mt19937_64 random(seed);
  std::vector<std::string> names;
  for (const auto& [name, binding] : bindings) {
    if (binding.value) continue;
    ABSL_RETURN_IF_ERROR(
        InContext(CheckHostTensor(binding.type), "the input " + Quoted(name)));
    Tensor& tensor = feeds[name] = Tensor(binding.type);
    const DType dtype = tensor.dtype();
    for (int64_t i = 0, count = tensor.elements(); i < count; ++i) {
      const auto bits = static_cast<int64_t>(random() >> 40);
      tensor.Set(i, IsFloat(dtype)
                        ? Scalar::FromDouble(
                              dtype, static_cast<double>(bits) * 0x1p-23 - 1)
                        : Scalar::FromInt(dtype, bits & 1));
    }
    names.push_back(name);
  }
  return names;
}

}  // namespace tilewright
