#include "ir/uniform_tensor.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <cerrno>
#include <cstring>
#include <memory>

#include "absl/cleanup/cleanup.h"
#include "support/arithmetic.h"

namespace tilewright {

absl::StatusOr<Tensor> UniformTensor(Scalar value, const Dims& shape) {
  const TensorType type{value.type, shape};
  auto failure = [&] {
    return absl::ErrnoToStatus(
        errno, absl::StrCat("the host can't map a tensor of ", type));
  };
  // Linux allows a process some 65,000 mappings.
  constexpr int64_t kMaxPieces = 512;
  constexpr int64_t kLeastPiece = int64_t{1} << 20;
  const auto piece = static_cast<int64_t>(std::bit_ceil<uint64_t>(
      std::max(kLeastPiece, CeilDiv(type.bytes(), kMaxPieces))));
  const int64_t size =
      std::max<int64_t>(CeilDiv(type.bytes(), piece), 1) * piece;
  void* const whole = mmap(nullptr, size, PROT_NONE,
                           MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (whole == MAP_FAILED) return failure();
  const std::shared_ptr<std::byte> data(
      static_cast<std::byte*>(whole),
      [size](std::byte* bytes) { munmap(bytes, size); });
  const int file = memfd_create("uniform", MFD_CLOEXEC);
  if (file < 0) return failure();
  const absl::Cleanup finish = [&] { close(file); };
  if (ftruncate(file, piece) != 0) return failure();
  for (int64_t at = 0; at < size; at += piece) {
    if (mmap(data.get() + at, piece, PROT_READ | PROT_WRITE,
             MAP_SHARED | MAP_FIXED, file, 0) == MAP_FAILED)
      return failure();
  }
  const int64_t width = BytesOf(value.type);
  std::memcpy(data.get(), &value.bits, width);
  for (int64_t filled = width; filled < piece; filled *= 2)
    std::memcpy(data.get() + filled, data.get(), filled);
  return Tensor(type, data);
}

}  // namespace tilewright
