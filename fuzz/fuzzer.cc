// libFuzzer's entry points. FUZZ_TARGET names the target, and FUZZ_CORPUS is a
// folder that gets its seeds.

#include <sys/time.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstdint>
#include <cstdlib>
#include <new>

#include "absl/log/check.h"
#include "absl/log/die_if_null.h"
#include "fuzz/targets.h"
#include "support/files.h"
#include "support/interrupt.h"

namespace {

const tilewright::FuzzTarget* target = nullptr;
tilewright::InterruptFlag is_late = false;

// libFuzzer reads coverage from this section.
[[gnu::section("__libfuzzer_extra_counters"),
  gnu::used]] std::array<uint8_t, 1 << 17> counters;

}  // namespace

// Valid inputs can ask for gigabytes. The sanitizer's own operator would end
// the process, where the product's throws.
void* operator new(size_t bytes) {
  void* memory = std::malloc(bytes);
  if (memory == nullptr) throw std::bad_alloc();
  return memory;
}
void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, size_t /*bytes*/) noexcept {
  std::free(memory);
}

// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming)
extern "C" {

const char* __asan_default_options() {
  return "allocator_may_return_null=1:max_allocation_size_mb=64:alloc_dealloc_"
         "mismatch=0";
}

// GCC reports each block by this call, which libFuzzer no longer takes, and
// compares of floats by two that it never did.
[[gnu::no_sanitize_address]] void __wrap___sanitizer_cov_trace_pc() {
  const auto address = reinterpret_cast<uintptr_t>(__builtin_return_address(0));
  ++counters[(address ^ (address >> 17)) % counters.size()];
}
void __sanitizer_cov_trace_cmpf(float, float) {}
void __sanitizer_cov_trace_cmpd(double, double) {}

int LLVMFuzzerInitialize(int* /*argc*/, char*** /*argv*/) {
  const std::string_view name = ABSL_DIE_IF_NULL(std::getenv("FUZZ_TARGET"));
  target = std::ranges::find(tilewright::FuzzTargets(), name,
                             &tilewright::FuzzTarget::name);
  CHECK(target != tilewright::FuzzTargets().end())
      << "there is no target " << name;
  if (const char* corpus = std::getenv("FUZZ_CORPUS")) {
    int count = 0;
    for (const std::string& seed : target->seeds())
      CHECK_OK(
          tilewright::WriteFile(absl::StrCat(corpus, "/seed", count++), seed));
  }
  std::signal(SIGVTALRM, [](int) { is_late = true; });
  return 0;
}

// A valid input can loop for hours, so it is interrupted after a second. If it
// goes on all the same, libFuzzer's own timeout reports it.
int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const itimerval second{.it_value = {.tv_sec = 1}};
  setitimer(ITIMER_VIRTUAL, &second, nullptr);
  is_late = false;
  const tilewright::InterruptScope scope(&is_late);
  try {
    target->run({reinterpret_cast<const char*>(data), size}).IgnoreError();
  } catch (const std::bad_alloc&) {
    return -1;
  }
  return is_late ? -1 : 0;
}

}  // extern "C"
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)
