#include "simulator/system/channels.h"

#include <array>
#include <thread>

#include "support/testing.h"

namespace tilewright {
namespace {

TEST(ChannelsTest, AMessageThatCanNeverComeIsAnError) {
  Channels channels(2);
  auto stage = [&](int64_t channel) {
    std::array<std::byte, 1> message{};
    channels.End(channels.Get({channel}, absl::MakeSpan(message)));
  };
  std::jthread other(stage, 0);
  stage(1);
  other.join();
  EXPECT_ERROR(channels.failure(), "no stage sends");
}

TEST(ChannelsTest, AMessageOutlastsItsSenderButMustBeOfTheRightSize) {
  Channels channels(2);
  std::array<std::byte, 2> message = {std::byte{1}, std::byte{2}};
  channels.Put({0}, message);
  channels.Put({0}, {std::byte{3}});
  channels.End(absl::OkStatus());
  message = {};
  ASSERT_OK(channels.Get({0}, absl::MakeSpan(message)));
  EXPECT_EQ(message[1], std::byte{2});
  EXPECT_ERROR(channels.Get({0}, absl::MakeSpan(message)), "no stage sends");
}

}  // namespace
}  // namespace tilewright
