#include "support/files.h"

#include <iterator>

#include "support/testing.h"

namespace tilewright {
namespace {

namespace fs = std::filesystem;

TEST(FilesTest, ReplacesAFileAndLeavesNothingElse) {
  const fs::path folder = fs::path(testing::TempDir()) / "new földer";
  ASSERT_OK(WriteFile(folder / "a", "old"));
  ASSERT_OK(WriteFile(folder / "a", "new"));
  EXPECT_EQ(ReadFile(folder / "a", 3).value(), "new");
  EXPECT_EQ(std::distance(fs::directory_iterator(folder), {}), 1);
  EXPECT_ERROR(ReadFile(folder / "a", 2), "over the limit of 2");
}

TEST(FilesTest, ErrorsNameThePathAndTheCause) {
  EXPECT_ERROR(ReadFile("absent", 1), "\"absent\": No such file");
  EXPECT_ERROR(ReadFile(testing::TempDir(), 1), "Is a directory");
  const fs::path folder = fs::path(testing::TempDir()) / "folder";
  fs::create_directories(folder);
  EXPECT_ERROR(WriteFile(folder, "x"), "Is a directory");
}

}  // namespace
}  // namespace tilewright
