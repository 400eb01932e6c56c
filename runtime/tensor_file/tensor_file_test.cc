#include "runtime/tensor_file/tensor_file.h"

#include <string>

#include "support/files.h"
#include "support/testing.h"

namespace tilewright {
namespace {

using namespace std::string_literals;
using testing::ElementsAre;

// numpy 2.4 wrote these, with savez and savez_compressed. Each array of shape
// [2,3,4] holds 0 to 23, and is stored as its name says.
constexpr std::string_view kStored = "runtime/tensor_file/testdata/stored.npz";
constexpr std::string_view kCompressed =
    "runtime/tensor_file/testdata/compressed.npz";

std::filesystem::path Temporary(std::string_view name) {
  return std::filesystem::path(testing::TempDir()) / name;
}

absl::StatusOr<std::vector<NamedTensor>> Read(std::string_view name,
                                              std::string_view bytes) {
  ABSL_RETURN_IF_ERROR(WriteFile(Temporary(name), bytes));
  return ReadTensors(Temporary(name));
}

std::string Npy(std::string_view descr, std::string_view shape,
                std::string_view data = "", char version = 1) {
  const std::string header =
      absl::StrCat("{'descr': ", descr,
                   ", 'fortran_order': False, 'shape': ", shape, ", }\n");
  std::string length(version == 1 ? 2 : 4, '\0');
  length[0] = static_cast<char>(header.size());
  return absl::StrCat("\x93NUMPY", std::string{version, 0}, length, header,
                      data);
}

Tensor Ramp(DType dtype) {
  return Tensor::FromInts({dtype, {2, 3, 4}}, Range(0, 24));
}

auto Is(const std::string& name, const Tensor& tensor) {
  return testing::FieldsAre(name, tensor);
}

TEST(TensorFile, ReadsArchivesThatNumpyWrote) {
  EXPECT_THAT(
      ReadTensors(kStored).value(),
      ElementsAre(Is("input:0/é", Ramp(DType::kF32)),
                  Is("scalar", Tensor(Scalar::FromInt(DType::kI64, -7))),
                  Is("empty", Tensor(TensorType{DType::kU8, {0, 3}}))));
  EXPECT_THAT(ReadTensors(kCompressed).value(),
              ElementsAre(Is("fortran", Ramp(DType::kF32)),
                          Is("big_endian", Ramp(DType::kI16)),
                          Is("half", Ramp(DType::kF16))));
}

TEST(TensorFile, ReadsEveryVersionOfNpy) {
  for (const char version : {1, 2, 3}) {
    EXPECT_THAT(
        Read("a.npy", Npy("'|b1'", "(2L,)", "\0\xff"s, version)).value(),
        ElementsAre(Is("", Tensor::FromInts({DType::kBool, {2}}, {0, 1}))));
  }
  EXPECT_ERROR(Read("a.npy", Npy("'|b1'", "()", "1", 4)), "version is 4");
}

TEST(TensorFile, ReadsATensorProto) {
  // dims: 2, data_type: UINT8, raw_data: 5 and 6.
  EXPECT_THAT(Read("a.pb", "\x08\x02\x10\x02\x4a\x02\x05\x06").value(),
              ElementsAre(Is("", Tensor::FromInts({DType::kU8, {2}}, {5, 6}))));
}

TEST(TensorFile, WritesWhatNumpyWould) {
  ASSERT_OK(
      WriteNpy(Temporary("a.npy"), Tensor::FromInts({DType::kI4, {1}}, {-3})));
  std::string header =
      "{'descr': '|i1', 'fortran_order': False, 'shape': (1,), }";
  header.resize(117, ' ');
  EXPECT_EQ(ReadFile(Temporary("a.npy"), 1000).value(),
            "\x93NUMPY\1\0\x76\0"s + header + "\n\xfd");
}

TEST(TensorFile, KeepsTheValuesOfEveryType) {
  for (const DTypeInfo& info : kDTypes) {
    Tensor tensor(TensorType{info.type, {1, 2}});
    tensor.Set(0, Scalar::Lowest(info.type));
    tensor.Set(1, Scalar::Highest(info.type));
    ASSERT_OK(WriteNpy(Temporary("a.npy"), tensor));
    const Tensor read = ReadTensors(Temporary("a.npy")).value().front().tensor;
    EXPECT_EQ(read.shape(), tensor.shape());
    EXPECT_EQ(read.ToDoubles(), tensor.ToDoubles()) << info.name;
  }
}

TEST(TensorFile, NamesWhatItCannotHold) {
  EXPECT_ERROR(Read("a.npy", Npy("'|O'", "(1,)")), "Python objects");
  EXPECT_ERROR(Read("a.npy", Npy("'<U3'", "(1,)")), "strings");
  EXPECT_ERROR(Read("a.npy", Npy("'<c8'", "(1,)")), "complex");
  EXPECT_ERROR(Read("a.npy", Npy("'<V2'", "(1,)")), "bfloat16");
  EXPECT_ERROR(Read("a.npy", Npy("[('a', '<f4')]", "(1,)")), "structured");
  EXPECT_ERROR(Read("a.npy", Npy("'<f4'", "(-1,)")), "negative");
  EXPECT_ERROR(Read("a.npy", Npy("'<f4'", "(4294967296, 4294967296)")),
               "limit");
  EXPECT_ERROR(Read("a.npy", Npy("'<f4'", "(1000000000,)")),
               "a.npy\": it is cut short: f32[1000000000] needs");
  EXPECT_ERROR(Read("a.npy", Npy("'<f4'", "3")), "no shape");
  EXPECT_ERROR(Read("a.npy", "PK\3\4"), "looks like an .npz");
  EXPECT_ERROR(Read("a.txt", "1"), "not an .npy, .npz or .pb file");
  EXPECT_ERROR(ReadTensors("absent.npz"), "No such file");
}

TEST(TensorFile, RefusesCutAndDamagedFiles) {
  const std::string npy = Npy("'<f4'", "()", "1234");
  for (const size_t size : {0, 3, 7, 9, 30, 66}) {
    EXPECT_FALSE(Read("a.npy", npy.substr(0, size)).ok()) << size;
  }
  std::string npz = ReadFile(kStored, 10000).value();
  EXPECT_ERROR(Read("a.npz", npz.substr(0, npz.size() / 2)), "cut short");
  npz[npz.find("NUMPY") + 150] ^= 1;
  EXPECT_ERROR(Read("a.npz", npz), "array \"input:0/é\": it is damaged");
}

}  // namespace
}  // namespace tilewright
