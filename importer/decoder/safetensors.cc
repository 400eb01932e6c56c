#include "importer/decoder/safetensors.h"

#include <algorithm>
#include <fstream>
#include <set>

#include "importer/decoder/json_object.h"
#include "support/text.h"

namespace tilewright::importer {
namespace {

namespace fs = std::filesystem;

std::optional<DType> TypeNamed(const std::string& name) {
  using enum DType;
  const std::map<std::string_view, DType> types = {
      {"BOOL", kBool},        {"U8", kU8},          {"I8", kI8},
      {"U16", kU16},          {"I16", kI16},        {"U32", kU32},
      {"I32", kI32},          {"U64", kU64},        {"I64", kI64},
      {"F8_E4M3", kF8E4M3FN}, {"F8_E5M2", kF8E5M2}, {"F16", kF16},
      {"BF16", kBF16},        {"F32", kF32},        {"F64", kF64}};
  return types.contains(name) ? std::optional(types.at(name)) : std::nullopt;
}

absl::StatusOr<StoredTensor> ReadEntry(JsonObject entry, int64_t data_start) {
  const std::string name = entry.Text("dtype").value_or("");
  const std::vector<int64_t> shape = entry.Counts("shape");
  const std::vector<int64_t> range = entry.Counts("data_offsets");
  ABSL_RETURN_IF_ERROR(entry.status());
  const std::optional<DType> dtype = TypeNamed(name);
  if (!dtype) return Invalid("its dtype ", Quoted(name), " is not known");
  if (range.size() != 2) return Invalid("it needs two data_offsets");
  const TensorType type{*dtype, {shape.begin(), shape.end()}};
  ABSL_RETURN_IF_ERROR(CheckShape(type.shape));
  if (range[1] - range[0] != type.bytes())
    return Invalid("it has ", range[1] - range[0], " bytes, but ", type,
                   " needs ", type.bytes());
  return StoredTensor{type, data_start + range[0]};
}

absl::Status CheckCoverage(const StoredTensors& tensors, int64_t start,
                           int64_t size) {
  std::vector<std::tuple<int64_t, int64_t, std::string_view>> ranges;
  for (const auto& [name, one] : tensors)
    ranges.emplace_back(one.offset, one.offset + one.type.bytes(), name);
  std::ranges::sort(ranges);
  int64_t at = start;
  for (const auto& [first, end, name] : ranges) {
    if (first != at)
      return Invalid("the tensor ", Quoted(name),
                     first < at ? " overlaps another" : " comes after a gap");
    at = end;
  }
  if (at == size) return absl::OkStatus();
  return Invalid("its header describes ", at, " bytes, but it has ", size,
                 at > size ? ". Was the download cut off?" : "");
}

// What a clone without Git LFS has in place of the file.
bool IsPointer(const fs::path& path) {
  std::string word;
  std::ifstream file(path);
  file.width(sizeof("version") + 1);
  return file >> word && word == "version";
}

absl::Status AddFile(const fs::path& path, FolderTensors& found) {
  found.files.push_back(path);
  std::error_code error;
  const auto size = static_cast<int64_t>(fs::file_size(path, error));
  if (error || IsPointer(path)) {
    found.absent.Update(absl::NotFoundError(
        absl::StrCat(Quoted(path.string()),
                     error ? " can't be read: " + error.message()
                           : " is a Git LFS pointer. Run git lfs pull")));
    return absl::OkStatus();
  }
  std::ifstream file(path, std::ios::binary);
  absl::StatusOr<StoredTensors> tensors = ReadSafetensors(file, size);
  ABSL_RETURN_IF_ERROR(InContext(tensors.status(), Quoted(path.string())));
  for (auto& [name, tensor] : *tensors) {
    tensor.file = path;
    if (const auto [other, is_new] = found.tensors.emplace(name, tensor);
        !is_new)
      return Invalid("both ", Quoted(other->second.file.string()), " and ",
                     Quoted(path.string()), " have the tensor ", Quoted(name));
  }
  return absl::OkStatus();
}

absl::Status AddShards(const fs::path& index, FolderTensors& found) {
  found.files.push_back(index);
  ABSL_ASSIGN_OR_RETURN(JsonObject json, JsonObject::Read(index));
  JsonObject map = json.Object("weight_map");
  std::map<std::string, fs::path> homes;
  std::set<fs::path> shards;
  for (const std::string& tensor : map.Unread()) {
    const fs::path shard = map.Text(tensor).value_or("");
    if (shard != shard.filename())
      map.Fail(tensor, "names a file outside the model's folder");
    shards.insert(homes[tensor] = index.parent_path() / shard);
  }
  if (homes.empty()) json.Fail("weight_map", "lists no tensors");
  ABSL_RETURN_IF_ERROR(InContext(json.status(), Quoted(index.string())));
  for (const fs::path& shard : shards)
    ABSL_RETURN_IF_ERROR(AddFile(shard, found));
  for (const auto& [tensor, shard] : homes) {
    if (found.absent.ok() && !found.tensors.contains(tensor))
      return Invalid(Quoted(shard.string()), " lacks the tensor ",
                     Quoted(tensor), ", which the index puts there");
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<StoredTensors> ReadSafetensors(std::istream& file,
                                              int64_t size) {
  int64_t length = 0;
  constexpr int64_t kPrefix = sizeof(length);
  if (!file.read(reinterpret_cast<char*>(&length), kPrefix))
    return Invalid("it has ", size,
                   " bytes, and no safetensors header can be read from them");
  if (length < 0 || length > kMaxJsonBytes)
    return Invalid("it is not a safetensors file: its header would be over ",
                   kMaxJsonBytes, " bytes");
  if (length > size - kPrefix)
    return Invalid("its header needs ", length, " bytes, but it has only ",
                   size, ". Was the download cut off?");
  std::string text(length, ' ');
  file.read(text.data(), length);
  absl::StatusOr<JsonObject> header = JsonObject::Parse(text);
  ABSL_RETURN_IF_ERROR(InContext(header.status(), "its header"));
  header->Find("__metadata__");
  StoredTensors tensors;
  for (const std::string& name : header->Unread()) {
    absl::StatusOr<StoredTensor> entry =
        ReadEntry(header->Object(name), kPrefix + length);
    ABSL_RETURN_IF_ERROR(
        InContext(entry.status(), "the tensor " + Quoted(name)));
    tensors[name] = *std::move(entry);
  }
  ABSL_RETURN_IF_ERROR(CheckCoverage(tensors, kPrefix + length, size));
  return tensors;
}

absl::StatusOr<FolderTensors> FindSafetensors(const fs::path& folder) {
  FolderTensors found;
  const fs::path whole = folder / "model.safetensors";
  const fs::path index = folder / "model.safetensors.index.json";
  if (!Exists(whole) && Exists(index)) {
    ABSL_RETURN_IF_ERROR(AddShards(index, found));
  } else {
    ABSL_RETURN_IF_ERROR(AddFile(whole, found));
  }
  if (!found.absent.ok()) found.tensors.clear();
  return found;
}

}  // namespace tilewright::importer
