#include "runtime/tensor_file/npy.h"

#include <algorithm>
#include <cstring>
#include <numeric>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "support/arithmetic.h"
#include "support/text.h"

namespace tilewright {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";

// The narrowest of numpy's types that holds every value of `type`.
DType NumpyType(DType type) {
  if (IsFloat(type)) {
    return BitsOf(type) < 16 || type == DType::kBF16 ? DType::kF32 : type;
  }
  if (type == DType::kBool || BitsOf(type) >= 8) return type;
  return IsSigned(type) ? DType::kI8 : DType::kU8;
}

// Such as "f4". Our names of numpy's types start with numpy's letters.
std::string CodeOf(DType type) {
  return absl::StrCat(Info(type).name.substr(0, 1), BytesOf(type));
}

absl::StatusOr<DType> TypeOfCode(std::string_view code) {
  for (const DTypeInfo& info : kDTypes) {
    if (NumpyType(info.type) == info.type && CodeOf(info.type) == code) {
      return info.type;
    }
  }
  constexpr std::pair<std::string_view, std::string_view> kKinds[] = {
      {"O", "pickled Python objects"},
      {"SU", "strings"},
      {"c", "complex numbers"},
      {"Mm", "dates or times"},
      {"V", "raw bytes, which is how numpy saves bfloat16 and the like"}};
  std::string_view kind = "numbers of an unknown format";
  for (const auto& [letters, name] : kKinds) {
    if (code.find_first_of(letters) == 0) kind = name;
  }
  return Unsupported(
      "the array holds ", kind, " (", Quoted(code),
      "). Save it as bools, integers or floats of up to 64 bits");
}

struct Header {
  TensorType type;
  bool big_endian = false;
  bool fortran_order = false;
};

absl::StatusOr<Header> ParseHeader(std::string_view raw) {
  const std::string text = absl::StrReplaceAll(raw, {{" ", ""}, {"\"", "'"}});
  if (absl::StrContains(text, "'descr':[")) {
    return Unsupported("the array is structured. Save each field by itself");
  }
  absl::Status status;
  auto field = [&](std::string_view key, std::string_view open,
                   std::string_view close) -> std::string_view {
    const std::string start = absl::StrCat("'", key, "':", open);
    const size_t at = text.find(start);
    const std::string_view rest = std::string_view(text).substr(
        at == std::string::npos ? text.size() : at + start.size());
    const size_t end = rest.find_first_of(close);
    if (end == std::string::npos) {
      status.Update(Invalid("the header has no ", key));
    }
    return rest.substr(0, end);
  };
  std::string_view code = field("descr", "'", "'");
  const std::string_view order = field("fortran_order", "", ",}");
  const std::string_view sizes = field("shape", "(", ")");
  ABSL_RETURN_IF_ERROR(status);

  Header header{.big_endian = code.starts_with('>')};
  if (code.find_first_of("<>|=") == 0) code.remove_prefix(1);
  ABSL_ASSIGN_OR_RETURN(header.type.dtype, TypeOfCode(code));
  if (!absl::SimpleAtob(order, &header.fortran_order)) {
    return Invalid("the header's fortran_order is ", Quoted(order));
  }
  for (const std::string_view size :
       absl::StrSplit(sizes, ',', absl::SkipEmpty())) {
    // Python 2 wrote long integers with an L.
    if (!absl::SimpleAtoi(absl::StripSuffix(size, "L"),
                          &header.type.shape.emplace_back())) {
      return Invalid("the header's shape has the size ", Quoted(size));
    }
  }
  ABSL_RETURN_IF_ERROR(CheckHostTensor(header.type));
  return header;
}

// Removes `count` bytes from the front of `bytes`, and gives them.
absl::StatusOr<std::string_view> Take(std::string_view& bytes, size_t count,
                                      std::string_view what) {
  if (count > bytes.size()) {
    return Invalid("it is cut short: ", what, " needs ", count,
                   " bytes, but there are ", bytes.size());
  }
  return std::exchange(bytes, bytes.substr(count)).substr(0, count);
}

// `stored` has the right type, but its first axis varies fastest.
Tensor FromFortranOrder(const Tensor& stored) {
  const Dims reversed(stored.shape().rbegin(), stored.shape().rend());
  Dims strides = RowMajorStrides(stored.shape());
  std::ranges::reverse(strides);
  Tensor tensor(stored.type());
  Dims index(reversed.size());
  for (int64_t i = 0, count = stored.elements(); i < count; ++i) {
    tensor.Set(std::inner_product(index.begin(), index.end(), strides.begin(),
                                  int64_t{0}),
               stored.Get(i));
    NextIndex(reversed, index);
  }
  return tensor;
}

}  // namespace

absl::StatusOr<Tensor> ParseNpy(std::string_view bytes) {
  if (!absl::ConsumePrefix(&bytes, kMagic)) {
    return Invalid("it is not in the .npy format",
                   bytes.starts_with("PK") ? ", but looks like an .npz" : "");
  }
  ABSL_ASSIGN_OR_RETURN(const auto version, Take(bytes, 2, "the version"));
  const int major = static_cast<uint8_t>(version[0]);
  if (major < 1 || major > 3) {
    return Unsupported("the .npy format's version is ", major, ", not 1 to 3");
  }
  ABSL_ASSIGN_OR_RETURN(const auto length_bytes,
                        Take(bytes, major == 1 ? 2 : 4, "the header's length"));
  uint32_t length = 0;
  std::memcpy(&length, length_bytes.data(), length_bytes.size());
  ABSL_ASSIGN_OR_RETURN(const auto text, Take(bytes, length, "the header"));
  ABSL_ASSIGN_OR_RETURN(const Header header, ParseHeader(text));
  const TensorType& type = header.type;
  ABSL_ASSIGN_OR_RETURN(const auto data,
                        Take(bytes, type.bytes(), absl::StrCat(type)));

  Tensor tensor = Tensor::FromBytes(type, data);
  std::byte* const begin = tensor.mutable_data();
  std::byte* const end = begin + data.size();
  if (header.big_endian) {
    const int64_t size = BytesOf(type.dtype);
    for (std::byte* at = begin; at < end; at += size)
      std::reverse(at, at + size);
  }
  if (type.dtype == DType::kBool) {
    // numpy takes any byte but zero as true.
    std::replace_if(
        begin, end, [](std::byte b) { return b != std::byte{0}; },
        std::byte{1});
  }
  return header.fortran_order ? FromFortranOrder(tensor) : tensor;
}

std::string FormatNpy(const Tensor& tensor) {
  const DType dtype = NumpyType(tensor.dtype());
  if (dtype != tensor.dtype()) {
    return FormatNpy(
        Tensor::FromDoubles({dtype, tensor.shape()}, tensor.ToDoubles()));
  }
  std::string header =
      absl::StrCat("{'descr': '", BytesOf(dtype) == 1 ? "|" : "<",
                   CodeOf(dtype), "', 'fortran_order': False, 'shape': (",
                   absl::StrJoin(tensor.shape(), ", "),
                   tensor.shape().size() == 1 ? "," : "", "), }");
  // The elements start at a multiple of 64 bytes.
  constexpr int64_t kPreamble = kMagic.size() + 4;
  const int64_t length =
      RoundUp(kPreamble + std::ssize(header) + 1, 64) - kPreamble;
  header.resize(length - 1, ' ');
  const std::string version_and_length = {1, 0, static_cast<char>(length % 256),
                                          static_cast<char>(length / 256)};
  return absl::StrCat(kMagic, version_and_length, header, "\n", tensor.bytes());
}

}  // namespace tilewright
