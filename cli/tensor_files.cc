#include "cli/tensor_files.h"

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <iostream>
#include <ranges>

#include "absl/strings/ascii.h"
#include "absl/strings/str_format.h"
#include "importer/part_names.h"
#include "runtime/tensor_file/tensor_file.h"
#include "support/files.h"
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
  if (!longest.empty() || Exists(argument)) return longest;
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

const Declaration* FindInput(const Model& model, const std::string& name) {
  for (const auto* inputs : {&model.inputs(), &model.optional_inputs()}) {
    for (const Declaration& input : *inputs) {
      if (input.name == name ||
          (input.is_sequence && IsPartOf(name, input.name)))
        return &input;
    }
  }
  return nullptr;
}

// numpy saves f64 and i64 unless it is told otherwise. So floats are taken as
// the model's floats, and integers as its integers, if they fit. Anything else
// is left for the session to refuse.
Tensor Conformed(const std::string& name, const Tensor& tensor, DType type) {
  const DType own = tensor.dtype();
  const bool are_floats = IsFloat(own) && IsFloat(type) && BitsOf(type) >= 16;
  if (own == type || !(are_floats || (IsInteger(own) && IsInteger(type))))
    return tensor;
  Tensor converted(TensorType{type, tensor.shape()});
  for (int64_t i = 0, count = tensor.elements(); i < count; ++i) {
    const Scalar before = tensor.Get(i);
    const Scalar after = before.Cast(type);
    if (are_floats
            ? std::isinf(after.ToDouble()) != std::isinf(before.ToDouble())
            : after.ToDouble() != before.ToDouble())
      return tensor;
    converted.Set(i, after);
  }
  std::cerr << absl::StrCat("Reading ", Quoted(name), ", which is ", own,
                            ", as ", type, "\n");
  return converted;
}

// NAME.npy, with the name as it is or as --output would write it, and the
// extension in any case.
absl::StatusOr<std::filesystem::path> FileFor(const std::string& folder,
                                              const std::string& name) {
  Paths found = NpyFilesIn(folder);
  std::erase_if(found, [&](const std::filesystem::path& path) {
    return path.stem() != name && path.stem() != FileStem(name, 0);
  });
  if (found.size() > 1) {
    return Invalid("both ", Quoted(found[0].string()), " and ",
                   Quoted(found[1].string()), " could be ", Quoted(name));
  }
  if (!found.empty()) return found[0];
  return std::filesystem::path(folder) / (FileStem(name, 0) + ".npy");
}

}  // namespace

Paths NpyFilesIn(const std::string& folder) {
  Paths files;
  std::error_code no_folder;
  for (const auto& entry :
       std::filesystem::directory_iterator(folder, no_folder)) {
    if (ExtensionOf(entry) == ".npy") files.push_back(entry);
  }
  std::ranges::sort(files);
  return files;
}

Paths OutputPaths(const std::string& folder,
                  const std::set<std::string>& names) {
  Paths paths;
  for (const std::string& name : names) {
    paths.push_back(std::filesystem::path(folder) /
                    (FileStem(name, std::ssize(paths)) + ".npy"));
  }
  return paths;
}

absl::StatusOr<TensorMap> ReadInputs(const Model& model,
                                     absl::Span<const std::string> arguments,
                                     Paths& files) {
  TensorMap feeds;
  for (const std::string& argument : arguments) {
    const std::string name = NameIn(model, argument);
    const std::string path =
        name.empty() ? argument : argument.substr(name.size() + 1);
    // An archive may also hold labels, class names and the like.
    auto is_input = [&](const std::string& one) {
      return name.empty() ? FindInput(model, one) != nullptr : one == name;
    };
    auto wanted = [&](const std::string& one,
                      const std::vector<std::string>& all) {
      if (is_input(one) || all.size() == 1) return true;
      if (!name.empty()) return false;
      if (std::ranges::none_of(all, is_input)) return true;
      std::cerr << "Skipping " << Quoted(one) << ", which is no input\n";
      return false;
    };
    ABSL_ASSIGN_OR_RETURN(std::vector<NamedTensor> tensors,
                          ReadTensors(path, wanted));
    files.emplace_back(path);
    if (!name.empty()) {
      // A lone array serves under any name but that of another input.
      if (tensors.empty() ||
          (tensors[0].name != name &&
           std::ranges::count(model.inputs(), tensors[0].name,
                              &Declaration::name) > 0))
        return Invalid(Quoted(path), " has no array ", Quoted(name));
      tensors[0].name = name;
    } else if (tensors.size() == 1 && model.inputs().size() == 1 &&
               FindInput(model, tensors[0].name) == nullptr) {
      tensors[0].name = model.inputs()[0].name;
    } else if (tensors.empty() || tensors[0].name.empty()) {
      return Invalid("say which input ", Quoted(path),
                     " is for, as in --input NAME=FILE");
    }
    for (const NamedTensor& one : tensors) {
      const Declaration* input = FindInput(model, one.name);
      const DType type = input != nullptr ? input->dtype : one.tensor.dtype();
      if (!feeds.emplace(one.name, Conformed(one.name, one.tensor, type))
               .second) {
        return Invalid("the input ", Quoted(one.name), " is given twice");
      }
    }
  }
  return feeds;
}

absl::StatusOr<TensorMap> ReadData(
    const std::string& path,
    const std::map<std::string, std::optional<DType>>& wanted) {
  std::vector<NamedTensor> arrays;
  std::error_code absent;
  if (ExtensionOf(path) == ".npz" &&
      !std::filesystem::is_directory(path, absent)) {
    ABSL_ASSIGN_OR_RETURN(
        arrays, ReadTensors(path, [&](const std::string& name, const auto&) {
          return wanted.contains(name);
        }));
  } else {
    for (const auto& [name, type] : wanted) {
      ABSL_ASSIGN_OR_RETURN(const auto file, FileFor(path, name));
      ABSL_ASSIGN_OR_RETURN(const auto tensors, ReadTensors(file));
      arrays.push_back({name, tensors[0].tensor});
    }
  }
  TensorMap data;
  for (const auto& [name, type] : wanted) {
    const auto array = std::ranges::find(arrays, name, &NamedTensor::name);
    if (array == arrays.end())
      return Invalid(Quoted(path), " has no array ", Quoted(name));
    data[name] = type ? Conformed(name, array->tensor, *type) : array->tensor;
  }
  return data;
}

absl::Status WriteOutputs(const std::string& folder, const TensorMap& outputs,
                          const Paths& taken) {
  const auto names = std::views::keys(outputs);
  const Paths paths = OutputPaths(folder, {names.begin(), names.end()});
  // Only now are the tensors of a sequence known.
  ABSL_RETURN_IF_ERROR(CheckResults(taken, paths));
  auto path = paths.begin();
  for (const auto& [name, tensor] : outputs) {
    ABSL_RETURN_IF_ERROR(WriteNpy(*path, tensor));
    std::cerr << absl::StrCat("Wrote ", Quoted(name), ", ", tensor.type(),
                              ", to ", (path++)->string(), "\n");
  }
  return absl::OkStatus();
}

}  // namespace tilewright
