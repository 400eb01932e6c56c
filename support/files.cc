#include "support/files.h"

#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <fstream>
#include <system_error>

#include "absl/random/random.h"

namespace tilewright {
namespace {

absl::Status FileError(int error, std::string_view verb,
                       const std::filesystem::path& path) {
  return absl::ErrnoToStatus(
      error, absl::StrCat("cannot ", verb, " \"", path.string(), "\""));
}

}  // namespace

absl::StatusOr<std::string> ReadFile(const std::filesystem::path& path,
                                     int64_t max_bytes) {
  std::error_code error;
  const auto size =
      static_cast<int64_t>(std::filesystem::file_size(path, error));
  if (error) return FileError(error.value(), "read", path);
  if (size > max_bytes) {
    return Invalid("\"", path.string(), "\" has ", size,
                   " bytes, over the limit of ", max_bytes);
  }
  std::string contents(size, '\0');
  std::ifstream file(path, std::ios::binary);
  if (!file.read(contents.data(), size)) {
    return FileError(errno != 0 ? errno : EIO, "read", path);
  }
  return contents;
}

absl::Status WriteFile(const std::filesystem::path& path,
                       std::string_view contents) {
  if (path.has_parent_path()) {
    std::error_code error;
    std::filesystem::create_directories(path.parent_path(), error);
    if (error) return FileError(error.value(), "write", path);
  }
  // Processes in different containers can share a folder and a process id.
  const std::filesystem::path temporary =
      path.parent_path() /
      absl::StrCat(kTemporaryPrefix,
                   absl::Hex(absl::Uniform<uint64_t>(absl::BitGen())));
  std::FILE* file = std::fopen(temporary.c_str(), "wbx");
  if (file == nullptr) return FileError(errno, "write", path);
  const bool written = std::fwrite(contents.data(), 1, contents.size(), file) ==
                           contents.size() &&
                       std::fflush(file) == 0 && fsync(fileno(file)) == 0;
  if (std::fclose(file) == 0 && written &&
      std::rename(temporary.c_str(), path.c_str()) == 0) {
    return absl::OkStatus();
  }
  const int error = errno;
  std::remove(temporary.c_str());
  return FileError(error, "write", path);
}

}  // namespace tilewright
