#include "cli/tensor_files.h"

#include <algorithm>
#include <filesystem>
#include <iostream>

#include "absl/strings/ascii.h"
#include "absl/strings/str_format.h"
#include "runtime/tensor_file/tensor_file.h"
#include "support/text.h"

namespace tilewright {
namespace {

// Names and paths may both hold "=", so the model's own names decide.
std::string NameIn(const Model& model, const std::string& argument) {
  std::string longest;
  for (const auto* inputs : {&model.inputs(), &model.optional_inputs()}) {
    for (const Declaration& input : *inputs) {
      if (input.name.size() > longest.size() &&
          argument.starts_with(input.name + "=")) {
        longest = input.name;
      }
    }
  }
  std::error_code ignored;
  if (!longest.empty() || std::filesystem::exists(argument, ignored))
    return longest;
  const size_t equals = argument.find('=');
  return equals == std::string::npos ? "" : argument.substr(0, equals);
}

std::string FileStem(const std::string& name, int64_t position) {
  std::string stem;
  for (const unsigned char c : name) {
    const bool is_inner = !stem.empty();
    if (absl::ascii_isalnum(c) || c == '_' ||
        (is_inner && (c == '.' || c == '-'))) {
      stem += static_cast<char>(c);
    } else {
      absl::StrAppendFormat(&stem, "%%%02X", c);
    }
  }
  // No whole name has a "~", so a cut one can't clash.
  constexpr size_t kLongest = 200;
  return stem.size() <= kLongest
             ? stem
             : absl::StrCat(stem.substr(0, kLongest), "~", position);
}

}  // namespace

absl::StatusOr<TensorMap> ReadInputs(const Model& model,
                                     absl::Span<const std::string> arguments,
                                     Paths& files) {
  TensorMap feeds;
  for (const std::string& argument : arguments) {
    const std::string name = NameIn(model, argument);
    const std::string path =
        name.empty() ? argument : argument.substr(name.size() + 1);
    ABSL_ASSIGN_OR_RETURN(std::vector<NamedTensor> tensors, ReadTensors(path));
    files.emplace_back(path);
    if (!name.empty()) {
      // A lone array serves under any name but that of another input.
      if (tensors.size() != 1 ||
          (path.ends_with(".npz") &&
           std::ranges::count(model.inputs(), tensors[0].name,
                              &Declaration::name))) {
        std::erase_if(tensors,
                      [&](const NamedTensor& one) { return one.name != name; });
      }
      if (tensors.empty())
        return Invalid(Quoted(path), " has no array ", Quoted(name));
      tensors[0].name = name;
    } else if (tensors.size() == 1 && model.inputs().size() == 1 &&
               !std::ranges::count(model.optional_inputs(), tensors[0].name,
                                   &Declaration::name)) {
      tensors[0].name = model.inputs()[0].name;
    } else if (tensors.empty() || tensors[0].name.empty()) {
      return Invalid("say which input ", Quoted(path),
                     " is for, as in --input NAME=FILE");
    }
    for (const NamedTensor& one : tensors) {
      if (!feeds.emplace(one.name, one.tensor).second) {
        return Invalid("the input ", Quoted(one.name), " is given twice");
      }
    }
  }
  return feeds;
}

absl::StatusOr<TensorMap> ReadData(const std::string& path,
                                   absl::Span<const std::string> names) {
  TensorMap data;
  if (!path.ends_with(".npz")) {
    for (const std::string& name : names) {
      const auto file =
          std::filesystem::path(path) / (FileStem(name, 0) + ".npy");
      ABSL_ASSIGN_OR_RETURN(const std::vector<NamedTensor> tensors,
                            ReadTensors(file));
      data[name] = tensors[0].tensor;
    }
    return data;
  }
  ABSL_ASSIGN_OR_RETURN(const std::vector<NamedTensor> arrays,
                        ReadTensors(path));
  for (const std::string& name : names) {
    const auto array = std::ranges::find(arrays, name, &NamedTensor::name);
    if (array == arrays.end())
      return Invalid(Quoted(path), " has no array ", Quoted(name));
    data[name] = array->tensor;
  }
  return data;
}

absl::Status WriteOutputs(const std::string& folder, const TensorMap& outputs) {
  int64_t position = 0;
  for (const auto& [name, tensor] : outputs) {
    const auto path =
        std::filesystem::path(folder) / (FileStem(name, position++) + ".npy");
    ABSL_RETURN_IF_ERROR(WriteNpy(path, tensor));
    std::cerr << absl::StrCat("Wrote ", Quoted(name), ", ", tensor.type(),
                              ", to ", path.string(), "\n");
  }
  return absl::OkStatus();
}

}  // namespace tilewright
