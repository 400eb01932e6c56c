#include "cli/terminal.h"

#include <unistd.h>

#include <atomic>
#include <csignal>
#include <iostream>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"

namespace tilewright {
namespace {

std::atomic<bool> interrupted = false;

}  // namespace

void ShowStatus(std::string_view text) {
  if (isatty(STDERR_FILENO) != 0) std::cerr << absl::StrCat("\r\033[K", text);
}

std::string ProgressBar(int64_t done, int64_t all) {
  constexpr int64_t kWidth = 30;
  return absl::StrFormat("[%-*s] %d/%d", kWidth,
                         std::string(kWidth * done / all, '#'), done, all);
}

void CatchInterrupt() {
  std::signal(SIGINT, [](int) {
    interrupted = true;
    std::signal(SIGINT, SIG_DFL);
  });
}

bool Interrupted() { return interrupted; }

}  // namespace tilewright
