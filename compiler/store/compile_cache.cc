#include "compiler/store/compile_cache.h"

#include <algorithm>
#include <chrono>
#include <filesystem>
#include <functional>
#include <system_error>
#include <tuple>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/ascii.h"
#include "compiler/store/cache_key.h"
#include "compiler/store/package_codec.h"
#include "support/files.h"
#include "support/sealed_file.h"
#include "support/text.h"

namespace tilewright {
namespace {

namespace fs = std::filesystem;

constexpr FileFormat kEntryFormat{"TWCACHE\n", "cache entry", 1};
constexpr std::string_view kExtension = ".twcache";
constexpr size_t kKeyDigits = 64;
// No write takes this long, so a process that was killed has left the file.
constexpr std::chrono::hours kAbandonedAfter(24);

bool IsEntry(const fs::path& path) {
  const std::string stem = path.stem();
  return path.extension() == kExtension && stem.size() == kKeyDigits &&
         std::ranges::all_of(stem, absl::ascii_isxdigit);
}

// Keeps the entries that were used last. Other processes add and remove files
// meanwhile, so an error only skips a file.
void Trim(const CacheOptions& cache) {
  std::vector<std::tuple<fs::file_time_type, uintmax_t, fs::path>> entries;
  std::error_code error;
  for (fs::directory_iterator at(cache.folder, error); at != fs::end(at);
       at.increment(error)) {
    const fs::path& path = at->path();
    const fs::file_time_type used = fs::last_write_time(path, error);
    const uintmax_t bytes = error ? 0 : fs::file_size(path, error);
    if (error) continue;
    if (IsEntry(path)) {
      entries.emplace_back(used, bytes, path);
    } else if (path.filename().string().starts_with(kTemporaryPrefix) &&
               used < fs::file_time_type::clock::now() - kAbandonedAfter) {
      fs::remove(path, error);
    }
  }
  std::ranges::sort(entries, std::greater());
  uintmax_t total = 0;
  for (const auto& [used, bytes, path] : entries) {
    total += bytes;
    if (std::cmp_greater(total, cache.max_bytes)) fs::remove(path, error);
  }
}

class Entry {
 public:
  Entry(const Graph& graph, const Options& options)
      : options_(options),
        graph_(OutlineOf(graph)),
        key_(CacheKey(graph, options)),
        path_(fs::path(options.cache.folder) / absl::StrCat(key_, kExtension)) {
  }

  absl::StatusOr<Package> Read(ThreadPool& pool) const {
    ABSL_ASSIGN_OR_RETURN(const std::string file, ReadFile(path_));
    ABSL_ASSIGN_OR_RETURN(const Unsealed parts, Unseal(kEntryFormat, file));
    stored::CacheEntry index;
    if (!index.ParseFromString(parts.index) || index.key() != key_)
      return Invalid("it is another graph's");
    ABSL_ASSIGN_OR_RETURN(Package compiled,
                          DecodePackage(index.stages(), parts.payload, graph_,
                                        options_.target, pool));
    for (const PipelineStage& stage : compiled.stages)
      stage.chip->from_cache = true;
    Touch();
    return compiled;
  }

  absl::Status Write(const Package& compiled) const {
    stored::CacheEntry index;
    index.set_key(key_);
    ABSL_ASSIGN_OR_RETURN(
        const auto payload,
        EncodePackage(compiled, graph_.constants, *index.mutable_stages()));
    const std::string file =
        Seal(kEntryFormat, index.SerializeAsString(), BytesOf(payload));
    if (std::ssize(file) > options_.cache.max_bytes) {
      return Invalid("it takes ", file.size(), " bytes, and the cache holds ",
                     options_.cache.max_bytes);
    }
    ABSL_RETURN_IF_ERROR(ReplaceFile(path_, file));
    Touch();
    return absl::OkStatus();
  }

 private:
  void Touch() const {
    std::error_code read_only;  // Such a cache serves all the same.
    fs::last_write_time(path_, fs::file_time_type::clock::now(), read_only);
  }

  const Options& options_;
  GraphOutline graph_;
  std::string key_;
  fs::path path_;
};

}  // namespace

absl::StatusOr<Package> CompileCached(
    const Graph& optimised, const Options& options, ThreadPool& pool,
    absl::FunctionRef<absl::StatusOr<Package>()> compile) {
  if (options.cache.folder.empty()) return compile();
  const absl::Cleanup trim = [&] { Trim(options.cache); };
  const Entry entry(optimised, options);
  if (absl::StatusOr<Package> kept = entry.Read(pool); kept.ok()) return kept;
  ABSL_ASSIGN_OR_RETURN(Package compiled, compile());
  if (const absl::Status status = entry.Write(compiled); !status.ok()) {
    compiled.stages[0].chip->cache_warning = absl::StrCat(
        "the program was not cached: ", Printable(status.message()));
  }
  return compiled;
}

}  // namespace tilewright
