#include "importer/external_data.h"

#include <cerrno>
#include <fstream>
#include <system_error>

#include "support/text.h"

namespace tilewright {
namespace {

namespace fs = std::filesystem;

bool StaysInside(const fs::path& relative) {
  return !relative.empty() && relative.is_relative() &&
         *relative.lexically_normal().begin() != "..";
}

// Download caches hold a model and its data as links into one other folder, so
// the folder of the model's own target counts too.
bool LinksStayInside(const fs::path& model, const fs::path& file) {
  std::error_code error;
  const fs::path target = fs::canonical(file, error);
  const fs::path folder =
      fs::canonical(fs::absolute(model, error).parent_path(), error);
  const fs::path linked_folder = fs::canonical(model, error).parent_path();
  return StaysInside(target.lexically_relative(folder)) ||
         StaysInside(target.lexically_relative(linked_folder));
}

}  // namespace

absl::StatusOr<Parameter> OpenExternalData(const fs::path& model,
                                           const ExternalData& data,
                                           const std::string& tensor,
                                           const TensorType& type) {
  const fs::path path = model.parent_path() / data.location;
  std::error_code error;
  if (!StaysInside(data.location) ||
      (fs::exists(path, error) && !LinksStayInside(model, path))) {
    return Invalid("its external data ", Quoted(data.location),
                   " is outside the model's folder");
  }
  const std::string name = Quoted(path.string());
  if (data.length.value_or(type.bytes()) != type.bytes()) {
    return Invalid("it has ", data.length.value_or(0), " bytes in ", name,
                   ", but its type and shape need ", type.bytes());
  }
  const auto size = static_cast<int64_t>(fs::file_size(path, error));
  if (!error && !std::ifstream(path))
    error.assign(errno, std::generic_category());
  if (error) {
    return Parameter::Missing(
        tensor, type,
        absl::ErrnoToStatus(
            error.value(),
            absl::StrCat("cannot read its external data ", name)));
  }
  if (type.bytes() > size - data.offset) {
    return Parameter::Missing(
        tensor, type,
        Invalid("it needs ", type.bytes(), " bytes at offset ", data.offset,
                " of ", name, ", which has only ", size,
                ". Was the download cut off?"));
  }
  auto read = [name, path = fs::absolute(path), offset = data.offset,
               written = fs::last_write_time(path, error), dtype = type.dtype](
                  int64_t first, int64_t count) -> absl::StatusOr<Tensor> {
    Tensor part(TensorType{dtype, {count}});
    std::ifstream file(path, std::ios::binary);
    if (!file.seekg(offset + first * BytesOf(dtype))
             .read(reinterpret_cast<char*>(part.mutable_data()),
                   part.type().bytes()))
      return Invalid("cannot read its external data ", name);
    std::error_code ignored;
    if (fs::last_write_time(path, ignored) != written)
      return Invalid("its external data ", name,
                     " changed while it was in use");
    return part;
  };
  return Parameter::Stored(tensor, type, read);
}

}  // namespace tilewright
