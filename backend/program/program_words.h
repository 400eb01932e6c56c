// The words of a tile program's text form, in the order of what they name.

#pragma once

#include <array>
#include <string_view>

#include "backend/program/program.h"

namespace tilewright {

template <typename T>
inline constexpr auto kWords = 0;

template <>
inline constexpr auto kWords<BufferKind> = std::to_array<std::string_view>(
    {"host", "constant", "activation", "temporary", "state", "alias", "remote",
     "link"});
template <>
inline constexpr auto kWords<ConvMethod> =
    std::to_array<std::string_view>({"matrix", "depthwise", "dot", "outer"});
template <>
inline constexpr auto kWords<View> = std::to_array<std::string_view>(
    {"reshape", "permute", "slice", "reverse", "broadcast", "pad", "unfold"});
template <>
inline constexpr auto kWords<Vertex> = std::to_array<std::string_view>(
    {"map", "iota", "reduce", "window", "scan", "sort", "conv", "gather",
     "scatter", "pack", "unpack", "custom"});

static_assert(kWords<BufferKind>.size() ==
              1 + static_cast<size_t>(BufferKind::kLink));
static_assert(kWords<ConvMethod>.size() ==
              1 + static_cast<size_t>(ConvMethod::kOuter));
static_assert(kWords<View>.size() == std::variant_size_v<View>);
static_assert(kWords<Vertex>.size() == std::variant_size_v<Vertex>);

// What the number of a layer, a buffer or a source follows.
constexpr std::string_view PrefixOf(LayerId) { return "%l"; }
constexpr std::string_view PrefixOf(BufferId) { return "%b"; }
constexpr std::string_view PrefixOf(SourceId) { return "%s"; }

}  // namespace tilewright
