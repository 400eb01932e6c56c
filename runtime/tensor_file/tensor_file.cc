#include "runtime/tensor_file/tensor_file.h"

#include <zip.h>

#include <array>
#include <map>
#include <memory>
#include <string_view>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/ascii.h"
#include "absl/strings/strip.h"
#include "importer/tensor_proto.h"
#include "runtime/tensor_file/npy.h"
#include "support/files.h"
#include "support/text.h"

namespace tilewright {
namespace {

using NamedTensors = std::vector<NamedTensor>;

absl::StatusOr<Tensor> ReadMember(zip_t* archive, const zip_stat_t& member) {
  if (member.size > kMaxHostBytes) {
    return Invalid("it unpacks to ", member.size, " bytes, over the limit of ",
                   FormatBytes(kMaxHostBytes));
  }
  zip_file_t* file = zip_fopen_index(archive, member.index, 0);
  if (file == nullptr) return Invalid(zip_strerror(archive));
  const absl::Cleanup close = [&] { zip_fclose(file); };
  // The stated size may be false, so memory is taken only as data arrives.
  // Reading on to the end is what checks the CRC.
  std::string bytes;
  std::array<char, 1 << 16> chunk{};
  while (const zip_int64_t count =
             zip_fread(file, chunk.data(), chunk.size())) {
    if (count < 0) return Invalid("it is damaged: ", zip_file_strerror(file));
    bytes.append(chunk.data(), count);
    if (bytes.size() > member.size) {
      return Invalid("it is damaged: it is longer than the archive says");
    }
  }
  return ParseNpy(bytes);
}

absl::StatusOr<NamedTensors> ParseNpz(std::string_view bytes, Wanted wanted) {
  zip_error_t error;
  zip_error_init(&error);
  const absl::Cleanup finish = [&] { zip_error_fini(&error); };
  zip_source_t* source =
      zip_source_buffer_create(bytes.data(), bytes.size(), 0, &error);
  const std::unique_ptr<zip_t, decltype(&zip_discard)> archive(
      zip_open_from_source(source, ZIP_RDONLY, &error), zip_discard);
  if (archive == nullptr) {
    zip_source_free(source);
    return Invalid("it is not an .npz file, or it is cut short: ",
                   zip_error_strerror(&error));
  }
  std::vector<std::string> names;
  std::map<std::string, zip_stat_t> members;
  for (int64_t i = 0; i < zip_get_num_entries(archive.get(), 0); ++i) {
    zip_stat_t member;
    if (zip_stat_index(archive.get(), i, 0, &member) != 0) {
      return Invalid(zip_strerror(archive.get()));
    }
    const std::string name(absl::StripSuffix(member.name, ".npy"));
    if (members.insert_or_assign(name, member).second) names.push_back(name);
  }
  NamedTensors tensors;
  for (const std::string& name : names) {
    if (!wanted(name, names)) continue;
    absl::StatusOr<Tensor> tensor = ReadMember(archive.get(), members[name]);
    ABSL_RETURN_IF_ERROR(InContext(tensor.status(), "array " + Quoted(name)));
    tensors.push_back({name, *std::move(tensor)});
  }
  return tensors;
}

}  // namespace

absl::StatusOr<NamedTensors> ParseTensors(std::string_view extension,
                                          std::string_view bytes,
                                          Wanted wanted) {
  if (bytes.empty()) return Invalid("the file is empty");
  if (extension == ".npz") return ParseNpz(bytes, wanted);
  ABSL_ASSIGN_OR_RETURN(Tensor tensor, extension == ".npy"
                                           ? ParseNpy(bytes)
                                           : ParseTensorProto(bytes));
  return NamedTensors{{"", std::move(tensor)}};
}

std::string ExtensionOf(const std::filesystem::path& path) {
  return absl::AsciiStrToLower(path.extension().string());
}

absl::StatusOr<NamedTensors> ReadTensors(const std::filesystem::path& path,
                                         Wanted wanted) {
  const std::string extension = ExtensionOf(path);
  if (extension != ".npy" && extension != ".npz" && extension != ".pb") {
    return Invalid(Quoted(path.string()), " is not an .npy, .npz or .pb file");
  }
  ABSL_ASSIGN_OR_RETURN(const std::string bytes, ReadFile(path, kMaxHostBytes));
  absl::StatusOr<NamedTensors> tensors = ParseTensors(extension, bytes, wanted);
  ABSL_RETURN_IF_ERROR(InContext(tensors.status(), Quoted(path.string())));
  return tensors;
}

absl::Status WriteNpy(const std::filesystem::path& path, const Tensor& tensor) {
  return WriteFile(path, FormatNpy(tensor));
}

}  // namespace tilewright
