#include "support/files.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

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
  EXPECT_ERROR(WriteFile(folder / "new/", "x"), "Is a directory");
  fs::create_symlink("loop", folder / "loop");
  EXPECT_ERROR(WriteFile(folder / "loop", "x"), "symbolic links");
}

fs::path NewFolder(const char* name) {
  fs::path folder = fs::path(testing::TempDir()) / name;
  fs::create_directories(folder);
  return folder;
}

TEST(FilesTest, KeepsLinksAndPermissions) {
  const fs::path folder = NewFolder("links");
  fs::create_symlink("real/a", folder / "link");
  ASSERT_OK(WriteFile(folder / "link", "old"));
  fs::permissions(folder / "real/a", fs::perms::owner_all);
  ASSERT_OK(WriteFile(folder / "link", "new"));
  EXPECT_TRUE(fs::is_symlink(folder / "link"));
  EXPECT_EQ(fs::status(folder / "link").permissions(), fs::perms::owner_all);
  ASSERT_OK(ReplaceFile(folder / "link", "ours"));
  EXPECT_EQ(ReadFile(folder / "real/a").value(), "new");
}

TEST(FilesTest, WritesToAPipeAndKeepsIt) {
  const fs::path pipe = NewFolder("pipes") / "pipe";
  ASSERT_EQ(mkfifo(pipe.c_str(), S_IRWXU), 0);
  const int reader = open(pipe.c_str(), O_RDONLY | O_NONBLOCK);
  ASSERT_OK(CheckResults({}, {pipe, pipe}));
  ASSERT_OK(WriteFile(pipe, "abc"));
  std::string text(3, ' ');
  EXPECT_EQ(read(reader, text.data(), text.size()), 3);
  EXPECT_EQ(text, "abc");
  EXPECT_TRUE(fs::is_fifo(pipe));
  close(reader);
}

TEST(FilesTest, AddsToAFileThatIsNamedByItsDescriptor) {
  const fs::path folder = NewFolder("descriptors");
  ASSERT_OK(WriteFile(folder / "log", "old "));
  const int log = open((folder / "log").c_str(), O_WRONLY | O_APPEND);
  fs::create_symlink(absl::StrCat("/proc/self/fd/", log), folder / "stdout");
  ASSERT_OK(WriteFile(folder / "stdout", "new"));
  EXPECT_EQ(ReadFile(folder / "log").value(), "old new");
  close(log);
}

TEST(FilesTest, AResultNeedsAPlaceOfItsOwn) {
  const fs::path folder = NewFolder("results");
  ASSERT_OK(WriteFile(folder / "a", ""));
  fs::create_symlink("a", folder / "link");
  ASSERT_OK(CheckResults({"", folder / "a"}, {"", "", folder / "x/y/b"}));
  EXPECT_FALSE(fs::exists(folder / "x"));
  EXPECT_ERROR(CheckResults({folder / "a"}, {folder / "link"}), "of its own");
  EXPECT_ERROR(CheckResults({folder / "link"}, {folder / "a"}), "of its own");
  EXPECT_ERROR(CheckResults({}, {folder / "b", folder / "./b"}), "of its own");
  EXPECT_ERROR(CheckResults({}, {folder / "a/b"}), "Not a directory");
  EXPECT_ERROR(CheckResults({}, {folder / "a/b/c"}), "Not a directory");
}

}  // namespace
}  // namespace tilewright
