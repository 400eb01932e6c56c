#include "support/suggestion.h"

#include "support/testing.h"

namespace tilewright {
namespace {

TEST(SuggestionTest, GivesTheNearestName) {
  EXPECT_EQ(Suggestion("fc2.bais", {"fc1.bias", "fc2.bias", "fc2.weight"}),
            ". Did you mean \"fc2.bias\"?");
  EXPECT_EQ(Suggestion("RL", {"eps", "lr"}), ". Did you mean \"lr\"?");
}

TEST(SuggestionTest, GivesNothingThatIsFar) {
  EXPECT_EQ(Suggestion("logits", {"labels", "x"}), "");
  EXPECT_EQ(Suggestion("logits", {}), "");
}

TEST(MatchesGlobTest, TakesPatternsAndExactNames) {
  EXPECT_TRUE(MatchesGlob("*.bias", "/layer1/conv.0.bias"));
  EXPECT_TRUE(MatchesGlob("w[0]", "w[0]"));
  EXPECT_FALSE(MatchesGlob("fc", "fc.bias"));
}

}  // namespace
}  // namespace tilewright
