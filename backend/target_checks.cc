// CheckTarget: refuses a target that makes no sense, by the field's name.

#include <algorithm>
#include <cmath>
#include <utility>

#include "backend/grid.h"
#include "backend/target.h"
#include "backend/target_format.h"
#include "ir/packing.h"
#include "support/arithmetic.h"
#include "support/text.h"

namespace tilewright {
namespace {

namespace pb = google::protobuf;

// The limits keep sums of cycles from overflow.
std::pair<double, double> RangeOf(std::string_view field) {
  if (field == "tiles") return {1, kMaxTiles};
  if (field == "tile_bytes") return {1, kMaxTileBytes};
  if (field.ends_with("efficiency") || field == "throttle") return {0.01, 1};
  if (field == "blocking") return {1, 100};
  if (field.ends_with("_pj") || field.ends_with("_mm2")) return {0, 1e5};
  if (field == "process_scale") return {0.01, 100};
  if (field == "io_tile_group" || field == "spare_tiles") return {0, kMaxTiles};
  if (field == "remote_bytes") return {0, 1e15};
  if (field.ends_with("_seconds")) return {0, 1};
  if (field.ends_with("_per_second")) return {1e6, 1e15};
  if (field == "clock_hz") return {1e6, 1e12};
  if (field == "macs_per_cycle") return {1, 1 << 28};
  if (field.ends_with("_per_cycle")) return {1, 1 << 20};
  if (field.ends_with("_code_bytes")) return {0, 1 << 24};
  if (field.ends_with("_bits")) return {1, 23};
  if (field == "columns") return {1, kMaxGridSide};
  if (field == "channel_count") return {1, kMaxChannels};
  if (field.starts_with("gap_") || field == "x" || field == "y")
    return {0, kMaxGridSide - 1};
  if (field.ends_with("_cycles") || field.ends_with("setup_instructions") ||
      field == "matrix_run_instructions") {
    return {0, 1 << 20};
  }
  return {1, 1 << 16};
}

absl::Status CheckRange(std::string_view part, std::string_view field,
                        double value) {
  const auto [least, most] = RangeOf(field);
  if (value >= least && value <= most) return absl::OkStatus();
  return Invalid(part, field, " is ", value, ", but must be from ",
                 least < 1 ? absl::StrCat(least)
                           : absl::StrCat(static_cast<int64_t>(least)),
                 " to ", static_cast<int64_t>(most));
}

// Fields after the number `last_required` may be unset. `part` starts their
// names, as in "network.".
absl::Status CheckFields(const pb::Message& message, int last_required,
                         const std::string& part = "") {
  const pb::Reflection& reflection = *message.GetReflection();
  for (int i = 0; i < message.GetDescriptor()->field_count(); ++i) {
    const pb::FieldDescriptor* field = message.GetDescriptor()->field(i);
    const std::string_view name = field->name();
    const pb::FieldDescriptor::Type type = field->type();
    absl::Status status;
    if (field->is_repeated()) {
      for (int at = 0; type == pb::FieldDescriptor::TYPE_INT64 &&
                       at < reflection.FieldSize(message, field);
           ++at) {
        status.Update(
            CheckRange(part, name,
                       static_cast<double>(
                           reflection.GetRepeatedInt64(message, field, at))));
      }
    } else if (!reflection.HasField(message, field)) {
      if (field->number() <= last_required)
        return Invalid(part, name, " is not set");
    } else if (type == pb::FieldDescriptor::TYPE_MESSAGE) {
      status = CheckFields(reflection.GetMessage(message, field), 0,
                           absl::StrCat(name, "."));
    } else if (type == pb::FieldDescriptor::TYPE_DOUBLE) {
      status = CheckRange(part, name, reflection.GetDouble(message, field));
    } else if (type == pb::FieldDescriptor::TYPE_INT64) {
      status = CheckRange(
          part, name, static_cast<double>(reflection.GetInt64(message, field)));
    }
    ABSL_RETURN_IF_ERROR(status);
  }
  return absl::OkStatus();
}

absl::Status CheckWord(std::string_view field, std::string_view word,
                       const std::vector<std::string>& words) {
  if (std::ranges::count(words, word) > 0) return absl::OkStatus();
  return Invalid(field, " is ", Quoted(word), ", but must be one of ",
                 QuotedList(words));
}

absl::Status CheckMode(const MatrixMode& mode) {
  ABSL_RETURN_IF_ERROR(CheckFields(mode, MatrixMode::kMacsPerCycleFieldNumber));
  auto is_float = [](const std::string& name) {
    const std::optional<DType> type = ParseDType(name);
    return type && IsFloat(*type) && BitsOf(*type) <= 32;
  };
  const std::string& input = mode.input();
  if (input == "i8" || input == "i4") {
    if (mode.partials() == "i32") return absl::OkStatus();
    return Invalid(input, " needs \"i32\" partials, not ",
                   Quoted(mode.partials()));
  }
  const std::optional<Packing> format = ParsePacking(input);
  if (!is_float(input) && !(format && (IsBlockFloat(*format) || IsMx(*format))))
    return Invalid(
        Quoted(input), " is not a float type of 32 bits or fewer, ",
        "such as \"f16\", nor one of i8, i4, bfp8, bfp4, mxfp8 and mxfp4");
  if (is_float(mode.partials())) return absl::OkStatus();
  return Invalid(Quoted(mode.partials()),
                 " is not a float type of 32 bits or fewer, such as \"f16\"");
}

absl::Status CheckMatrixUnit(const Target& target) {
  const Target::MatrixUnit& unit = target.matrix();
  ABSL_RETURN_IF_ERROR(CheckWord("matrix.kind", unit.kind(),
                                 {"stationary", "streamed", "systolic"}));
  if (unit.has_input_bits() != unit.has_weight_bits())
    return Invalid("matrix.input_bits and matrix.weight_bits need each other");
  for (const MatrixMode& mode : target.matrix_modes()) {
    ABSL_RETURN_IF_ERROR(InContext(CheckMode(mode), "matrix_modes"));
    if (FindMatrixModeFor(target, mode.input(),
                          ParseDType(mode.partials()).value_or(DType::kF32)) !=
        &mode) {
      return Invalid("matrix_modes has ", mode.input(), " with ",
                     mode.partials(), " partials twice");
    }
  }
  return absl::OkStatus();
}

absl::Status CheckGrid(const Target& target) {
  ABSL_RETURN_IF_ERROR(CheckWord("network.kind", target.network().kind(),
                                 {"crossbar", "mesh", "torus"}));
  if (!HasGrid(target)) return absl::OkStatus();
  const int64_t columns = TileColumns(target);
  if (const int64_t rows = CeilDiv(target.tiles(), columns);
      rows > kMaxGridSide) {
    return Invalid("network.columns is ", columns, ", so ", target.tiles(),
                   " tiles take ", rows, " rows, and the most is ",
                   kMaxGridSide);
  }
  const Target::Memory& memory = target.memory();
  const int listed = memory.channels_size();
  if (listed > kMaxChannels)
    return Invalid("memory.channels has over ", kMaxChannels, " entries");
  if (listed > 0 && memory.has_channel_count() &&
      memory.channel_count() != listed) {
    return Invalid("memory.channel_count is ", memory.channel_count(),
                   ", but memory.channels lists ", listed);
  }
  const Grid grid(target);
  for (const Target::Memory::Channel& channel : memory.channels()) {
    ABSL_RETURN_IF_ERROR(CheckFields(
        channel, Target::Memory::Channel::kYFieldNumber, "memory.channels."));
    if (channel.x() < grid.width && channel.y() < grid.height) continue;
    return Invalid("memory.channels has one at x ", channel.x(), ", y ",
                   channel.y(), ", off the grid of ", grid.width, " by ",
                   grid.height, " routers");
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status CheckTarget(const Target& target) {
  ABSL_RETURN_IF_ERROR(CheckTargetVersion(target));
  if (target.has_base())
    return Invalid("base is only for a file. Load it, and change its fields");
  // A program may have filled in a target of version 2, field by field.
  ABSL_RETURN_IF_ERROR(CheckFields(
      target, kLastTargetFields[target.format_version() < 3 ? 2 : 3]));
  if (target.has_link_topology()) {
    ABSL_RETURN_IF_ERROR(CheckWord("link_topology", target.link_topology(),
                                   {"ring", "mesh", "torus", "switch"}));
  }
  ABSL_RETURN_IF_ERROR(CheckMatrixUnit(target));
  return CheckGrid(target);
}

}  // namespace tilewright
