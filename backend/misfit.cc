#include "backend/misfit.h"

#include "absl/strings/cord.h"
#include "absl/strings/str_join.h"
#include "support/text.h"

namespace tilewright {
namespace {

constexpr std::string_view kPayload = "tilewright.Profile";

}  // namespace

absl::Status DoesNotFit(const Profile& profile) {
  const Profile::Memory& memory = profile.memory();
  auto describe = [](std::string* out, const Profile::LiveBuffer& buffer) {
    absl::StrAppend(out, FormatBytes(buffer.bytes()), " ", buffer.kind(),
                    " of ", Quoted(buffer.name()));
  };
  const auto& largest = memory.largest();
  const std::string on_tiles = absl::StrCat(
      "tile ", memory.worst_tile(), " needs ",
      FormatBytes(memory.peak_tile_bytes()), " of ",
      FormatBytes(memory.tile_bytes()), ", ",
      FormatBytes(memory.peak_tile_bytes() - memory.tile_bytes()),
      " too much, at ", Quoted(memory.peak_layer()),
      ". Live there: ", FormatBytes(memory.constant_bytes()), " of constants, ",
      memory.state_bytes() > 0
          ? FormatBytes(memory.state_bytes()) + " of state, "
          : "",
      FormatBytes(memory.activation_bytes()), " of activations, ",
      FormatBytes(memory.temporary_bytes()), " of temporaries and ",
      FormatBytes(memory.code_bytes()), " of code. Largest: ",
      absl::StrJoin(largest.begin(),
                    largest.begin() + std::min(3, largest.size()), ", ",
                    describe));
  const std::string off_tiles =
      absl::StrCat("it needs ", FormatBytes(memory.remote_bytes()),
                   " of remote memory, and the target has ",
                   FormatBytes(memory.remote_capacity_bytes()));
  absl::Status status = absl::ResourceExhaustedError(absl::StrCat(
      "the model does not fit: ",
      memory.peak_tile_bytes() > memory.tile_bytes() ? on_tiles : off_tiles,
      profile.remedies().empty()
          ? ". Try a smaller input, a lower precision, or a target with more "
            "or larger tiles"
          : ". It fits with " +
                absl::StrJoin(profile.remedies(), ", or with ")));
  status.SetPayload(kPayload, profile.SerializeAsCord());
  return status;
}

std::optional<Profile> MisfitOf(const absl::Status& status) {
  const std::optional<absl::Cord> payload = status.GetPayload(kPayload);
  Profile profile;
  if (!payload || !profile.ParseFromString(*payload)) return std::nullopt;
  return profile;
}

}  // namespace tilewright
