#include "support/thread_pool.h"

#include <pthread.h>
#include <sched.h>

#include <algorithm>
#include <memory>
#include <system_error>
#include <utility>

namespace tilewright {
namespace {

int UsableCores() {
  cpu_set_t cores;
  return sched_getaffinity(0, sizeof(cores), &cores) == 0 ? CPU_COUNT(&cores)
                                                          : 1;
}

int Forks() {
  static int forks = 0;
  [[maybe_unused]] static const int watching =
      pthread_atfork(nullptr, nullptr, [] { ++forks; });
  return forks;
}

// Loops follow each other within microseconds, less than it takes to wake a
// sleeping thread, so look for a while before sleeping.
void AwaitChange(const std::atomic<uint32_t>& value, uint32_t old) {
  for (int look = 0; look < 200 && value.load() == old; ++look) {
    std::this_thread::yield();
  }
  value.wait(old);
}

}  // namespace

ThreadPool::ThreadPool(int threads) : forks_(Forks()) {
  const int total = threads > 0 ? threads : UsableCores();
  try {
    for (int i = 1; i < total; ++i) workers_.emplace_back([this] { Work(); });
  } catch (const std::system_error&) {
    // Or the threads that did start would never end.
    Stop();
    throw;
  }
}

ThreadPool::~ThreadPool() {
  // The parent's threads can be neither joined nor detached here, so they are
  // forgotten.
  if (forks_ != Forks()) std::construct_at(&workers_);
  Stop();
}

void ThreadPool::Stop() {
  body_ = nullptr;
  ++started_;
  started_.notify_all();
}

void ThreadPool::For(int64_t count, absl::FunctionRef<void(int64_t)> body) {
  if (count <= 1 || workers_.empty() || forks_ != Forks()) {
    for (int64_t i = 0; i < count; ++i) body(i);
    return;
  }
  const std::scoped_lock lock(turn_);
  body_ = &body;
  count_ = count;
  next_ = 0;
  busy_ = workers_.size();
  ++started_;
  started_.notify_all();
  RunChunks();
  while (const uint32_t busy = busy_.load()) AwaitChange(busy_, busy);
  if (thrown_) std::rethrow_exception(std::exchange(thrown_, nullptr));
}

void ThreadPool::Work() {
  for (uint32_t seen = 0;; ++seen) {
    AwaitChange(started_, seen);
    if (body_ == nullptr) return;
    RunChunks();
    --busy_;
    busy_.notify_one();
  }
}

void ThreadPool::RunChunks() {
  // Neighbouring iterations share data, so a thread takes them in runs.
  const int64_t chunk =
      std::max<int64_t>(1, count_ / (int64_t{16} * threads()));
  for (int64_t begin = next_.fetch_add(chunk); begin < count_;
       begin = next_.fetch_add(chunk)) {
    try {
      for (int64_t i = begin; i < std::min(count_, begin + chunk); ++i)
        (*body_)(i);
    } catch (...) {
      const std::scoped_lock lock(thrown_mutex_);
      thrown_ = std::current_exception();
      next_ = count_;
    }
  }
}

}  // namespace tilewright
