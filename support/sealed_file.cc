#include "support/sealed_file.h"

#include <array>
#include <bit>
#include <cstddef>
#include <cstring>

#include "absl/crc/crc32c.h"
#include "support/text.h"

namespace tilewright {
namespace {

// Every version starts with the magic and the version.
struct Header {
  std::array<char, 8> magic{};
  uint32_t version = 0;
  uint32_t checksum = 0;  // CRC32C of all that follows it.
  uint64_t file_bytes = 0;
  uint64_t index_bytes = 0;
};
static_assert(sizeof(Header) == 32 &&
              std::endian::native == std::endian::little);

uint32_t ChecksumOf(std::string_view file) {
  return static_cast<uint32_t>(
      absl::ComputeCrc32c(file.substr(offsetof(Header, file_bytes))));
}

}  // namespace

std::string Seal(const FileFormat& format, std::string_view index,
                 absl::Span<const std::string_view> payload) {
  Header header{.version = format.version,
                .file_bytes = sizeof(Header) + index.size(),
                .index_bytes = index.size()};
  format.magic.copy(header.magic.data(), header.magic.size());
  for (const std::string_view part : payload) header.file_bytes += part.size();
  std::string file;
  file.reserve(header.file_bytes);
  file.append(reinterpret_cast<const char*>(&header), sizeof(header));
  file.append(index);
  for (const std::string_view part : payload) file.append(part);
  header.checksum = ChecksumOf(file);
  std::memcpy(file.data(), &header, sizeof(header));
  return file;
}

absl::StatusOr<Unsealed> Unseal(const FileFormat& format,
                                std::string_view file) {
  if (file.empty()) return Invalid("is empty");
  if (!format.magic.starts_with(file.substr(0, format.magic.size())))
    return Invalid("is not a Tilewright ", format.noun);
  Header header;
  if (file.size() < sizeof(header))
    return Invalid("is cut short: it has only ", file.size(), " bytes");
  std::memcpy(&header, file.data(), sizeof(header));
  if (header.version > format.version) {
    return Unsupported("is of version ", header.version,
                       ", but this Tilewright reads ", format.noun,
                       "s only up to version ", format.version);
  }
  if (file.size() < header.file_bytes) {
    return Invalid("is cut short: it has ", file.size(), " of its ",
                   header.file_bytes, " bytes");
  }
  if (header.version == 0) return Invalid("is damaged: its version is 0");
  if (ChecksumOf(file) != header.checksum)
    return Invalid("is damaged: its checksum does not match");
  file.remove_prefix(sizeof(header));
  if (header.index_bytes > file.size())
    return Invalid("is damaged: its index runs past its end");
  return Unsealed{file.substr(0, header.index_bytes),
                  file.substr(header.index_bytes)};
}

absl::Status AboutFile(const std::filesystem::path& path,
                       const absl::Status& status) {
  if (status.ok()) return status;
  return {status.code(),
          absl::StrCat(Quoted(path.string()), " ", status.message())};
}

}  // namespace tilewright
