#include "support/text.h"

#include <vector>

#include "support/testing.h"

namespace tilewright {
namespace {

TEST(TextTest, QuotingKeepsLettersAndEscapesControls) {
  EXPECT_EQ(Quoted("é\"\x1b\n"), "\"é\\\"\\033\\n\"");
}

TEST(TextTest, LongListsAreCut) {
  EXPECT_EQ(QuotedList({"a", "b"}), R"("a", "b")");
  EXPECT_THAT(QuotedList(std::vector<std::string>(15, "x")),
              testing::EndsWith("\"x\" and 3 more"));
}

TEST(TextTest, BytesTakeBinaryUnits) {
  EXPECT_EQ(FormatBytes(1023), "1023 B");
  EXPECT_EQ(FormatBytes(638976), "624 KiB");
  EXPECT_EQ(FormatBytes(int64_t{3} << 29), "1.5 GiB");
}

}  // namespace
}  // namespace tilewright
