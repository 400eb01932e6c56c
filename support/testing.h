// GoogleTest, and helpers for statuses.

#pragma once

#include <string_view>
#include <utility>

#include "gmock/gmock.h"  // IWYU pragma: export
#include "gtest/gtest.h"  // IWYU pragma: export
#include "support/status.h"

namespace tilewright {

inline absl::Status StatusOf(const absl::Status& status) { return status; }
template <typename T>
absl::Status StatusOf(const absl::StatusOr<T>& result) {
  return result.status();
}

inline testing::AssertionResult HasError(const absl::Status& status,
                                         std::string_view text) {
  if (!status.ok() && status.message().find(text) != std::string_view::npos) {
    return testing::AssertionSuccess();
  }
  return testing::AssertionFailure()
         << "expected an error with \"" << text << "\", got " << status;
}

}  // namespace tilewright

#define EXPECT_OK(result) \
  EXPECT_EQ(::tilewright::StatusOf(result), absl::OkStatus())
#define ASSERT_OK(result) \
  ASSERT_EQ(::tilewright::StatusOf(result), absl::OkStatus())
// Expects an error whose message holds `text`.
#define EXPECT_ERROR(result, text) \
  EXPECT_TRUE(::tilewright::HasError(::tilewright::StatusOf(result), text))
