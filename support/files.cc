#include "support/files.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <fstream>
#include <set>
#include <system_error>

#include "absl/random/random.h"

namespace tilewright {
namespace {

namespace fs = std::filesystem;

constexpr int kMaxLinks = 40;  // As in Linux.

absl::Status FileError(int error, std::string_view verb, const fs::path& path) {
  return absl::ErrnoToStatus(
      error, absl::StrCat("cannot ", verb, " \"", path.string(), "\""));
}

fs::path FolderOf(const fs::path& path) {
  return path.has_parent_path() ? path.parent_path() : ".";
}

// The same for every path to one file, which need not exist.
fs::path Whole(const fs::path& path) {
  std::error_code ignored;
  return fs::weakly_canonical(fs::absolute(path, ignored), ignored);
}

struct Destination {
  fs::path path;
  bool is_stream = false;
};

absl::StatusOr<Destination> DestinationOf(const fs::path& path) {
  fs::path at = path;
  std::error_code absent;
  for (int links = 0; fs::is_symlink(at, absent); ++links) {
    if (links == kMaxLinks) return FileError(ELOOP, "write", path);
    // /dev/stdout leads here, and then on to a file that the shell has open.
    if (Whole(FolderOf(at)).string().starts_with("/proc/"))
      return Destination{at, /*is_stream=*/true};
    at = at.parent_path() / fs::read_symlink(at, absent);
  }
  if (!at.has_filename() || fs::is_directory(at, absent))
    return FileError(EISDIR, "write", path);
  return Destination{at, fs::is_other(at, absent)};
}

// Leaves the cause of a failure in errno.
bool WriteAndClose(std::FILE* file, std::string_view contents, bool syncs) {
  const bool written = std::fwrite(contents.data(), 1, contents.size(), file) ==
                           contents.size() &&
                       std::fflush(file) == 0 &&
                       (!syncs || fsync(fileno(file)) == 0);
  return std::fclose(file) == 0 && written;
}

// So that a rename outlasts a power cut, on the file systems that can do it.
void SyncFolder(const fs::path& path) {
  const int folder = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (folder < 0) return;
  fsync(folder);
  close(folder);
}

}  // namespace

absl::StatusOr<std::string> ReadFile(const fs::path& path, int64_t max_bytes) {
  std::error_code error;
  const auto size = static_cast<int64_t>(fs::file_size(path, error));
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

absl::Status ReplaceFile(const fs::path& path, std::string_view contents) {
  const fs::path folder = FolderOf(path);
  std::error_code no_folder;
  fs::create_directories(folder, no_folder);
  if (no_folder) return FileError(no_folder.value(), "write", path);
  // Processes in different containers can share a folder and a process id.
  const fs::path temporary =
      folder / absl::StrCat(kTemporaryPrefix,
                            absl::Hex(absl::Uniform<uint64_t>(absl::BitGen())));
  std::FILE* file = std::fopen(temporary.c_str(), "wbx");
  if (file == nullptr) return FileError(errno, "write", path);
  if (struct stat old{}; lstat(path.c_str(), &old) == 0 && S_ISREG(old.st_mode))
    fchmod(fileno(file), old.st_mode & ACCESSPERMS);
  if (WriteAndClose(file, contents, /*syncs=*/true) &&
      std::rename(temporary.c_str(), path.c_str()) == 0) {
    SyncFolder(folder);
    return absl::OkStatus();
  }
  const int error = errno;
  std::remove(temporary.c_str());
  return FileError(error, "write", path);
}

absl::Status WriteFile(const fs::path& path, std::string_view contents) {
  ABSL_ASSIGN_OR_RETURN(const Destination to, DestinationOf(path));
  if (!to.is_stream) return ReplaceFile(to.path, contents);
  std::FILE* stream = std::fopen(to.path.c_str(), "ab");
  return stream != nullptr && WriteAndClose(stream, contents, /*syncs=*/false)
             ? absl::OkStatus()
             : FileError(errno, "write", path);
}

absl::Status CheckResults(const Paths& sources, const Paths& results) {
  std::set<fs::path> taken;
  for (const fs::path& path : sources) taken.insert(Whole(path));
  for (const fs::path& path : results) {
    if (path.empty()) continue;
    ABSL_ASSIGN_OR_RETURN(const Destination to, DestinationOf(path));
    if (to.is_stream) continue;
    // The dot fails where a file stands in place of a folder.
    for (fs::path folder = FolderOf(to.path);
         access((folder / ".").c_str(), W_OK) != 0; folder = FolderOf(folder)) {
      if (errno != ENOENT || folder == FolderOf(folder))
        return FileError(errno, "write", path);
    }
    if (!taken.insert(Whole(to.path)).second) {
      return Invalid("\"", path.string(),
                     "\" is already an input or a result, but each result "
                     "needs a file of its own");
    }
  }
  return absl::OkStatus();
}

bool Exists(const fs::path& path) {
  std::error_code ignored;
  return fs::exists(path, ignored);
}

std::string StampOf(const Paths& files) {
  std::string stamp;
  for (const fs::path& file : files) {
    std::error_code absent;
    absl::StrAppend(
        &stamp, fs::absolute(file, absent).string(), "\n",
        fs::file_size(file, absent), "\n",
        fs::last_write_time(file, absent).time_since_epoch().count(), "\n");
  }
  return stamp;
}

}  // namespace tilewright
