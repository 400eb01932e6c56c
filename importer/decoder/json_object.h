// Reads the fields of a JSON object by their types, and remembers which have
// been read. The first wrong field is kept as an error that names it, so
// callers check once, at the end. A null counts as absent.

#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "google/protobuf/struct.pb.h"
#include "support/status.h"

namespace tilewright::importer {

// The limit on a safetensors header, which no other file here comes near.
inline constexpr int64_t kMaxJsonBytes = 100'000'000;

class JsonObject {
 public:
  using Json = google::protobuf::Value;
  // The whole numbers that a JSON number holds exactly.
  static constexpr int64_t kMaxCount = int64_t{1} << 53;

  static absl::StatusOr<JsonObject> Parse(std::string_view text);
  static absl::StatusOr<JsonObject> Read(const std::filesystem::path& path);

  const Json* Find(const std::string& key);
  bool IsNull(const std::string& key) const;

  std::optional<bool> Flag(const std::string& key);
  std::optional<std::string> Text(const std::string& key);
  std::optional<double> Positive(const std::string& key);
  std::optional<int64_t> Count(const std::string& key, int64_t least = 1,
                               int64_t most = kMaxCount);
  // An absent object is empty. It shares this one's error.
  JsonObject Object(const std::string& key);

  // Lists. One value alone counts as a list of one.
  std::vector<int64_t> Counts(const std::string& key);
  std::vector<double> Positives(const std::string& key);
  std::vector<std::string> Texts(const std::string& key);

  std::vector<std::string> Unread() const;  // Sorted.

  // Fail("a", "is odd") gives the error: "a" is odd.
  void Fail(const std::string& key, std::string_view problem);
  const absl::Status& status() const { return shared_->status; }

 private:
  struct Shared {
    google::protobuf::Struct root;
    absl::Status status;
  };

  JsonObject(std::shared_ptr<Shared> shared,
             const google::protobuf::Struct& object, std::string prefix)
      : shared_(std::move(shared)),
        object_(&object),
        prefix_(std::move(prefix)) {}

  std::vector<const Json*> Items(const std::string& key);
  bool Expect(bool holds, const std::string& key, const Json& found,
              std::string_view wanted);
  bool IsPositive(const std::string& key, const Json& value);
  bool IsCount(const std::string& key, const Json& value, int64_t least,
               int64_t most);

  std::shared_ptr<Shared> shared_;
  const google::protobuf::Struct* object_;
  std::string prefix_;  // The keys that lead here, as in "rope_scaling.".
  std::set<std::string> read_;
};

}  // namespace tilewright::importer
