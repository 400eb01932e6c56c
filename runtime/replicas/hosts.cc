#include "runtime/replicas/hosts.h"

#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <cstring>
#include <thread>
#include <utility>

#include "runtime/replicas/launch.h"

namespace tilewright {
namespace {

// The channels of Exchange are not negative.
constexpr int64_t kMeeting = -1;
constexpr int64_t kFarewell = -2;

// Numbers go at the end of a message, so that its bytes need not move.
void Push(std::string& bytes, int64_t number) {
  bytes.append(reinterpret_cast<const char*>(&number), sizeof(number));
}

int64_t Pop(std::string& bytes) {
  int64_t number = 0;
  const size_t rest = bytes.size() - sizeof(number);
  std::memcpy(&number, bytes.data() + rest, sizeof(number));
  bytes.resize(rest);
  return number;
}

}  // namespace

Hosts::Hosts(std::unique_ptr<Mpi> mpi)
    : mpi_(std::move(mpi)), inboxes_(size()) {}

absl::StatusOr<Hosts*> Hosts::Join() {
  // Never destroyed, since a session may outlive any other static.
  static const auto* const joined =
      new absl::StatusOr<Hosts*>([]() -> absl::StatusOr<Hosts*> {
        if (ProcessCount() == 1) return new Hosts();
        ABSL_ASSIGN_OR_RETURN(std::unique_ptr<Mpi> mpi,
                              Mpi::Start([] { Join().value()->Leave(); }));
        static const pid_t owner = getpid();
        std::atexit([] {
          // A forked child is not part of the job.
          if (getpid() == owner) Join().value()->mpi_->Finalize();
        });
        return new Hosts(std::move(mpi));
      }());
  return *joined;
}

void Hosts::Post(int to, int64_t channel, std::string bytes) {
  Push(bytes, channel);
  const std::scoped_lock lock(mutex_);
  mpi_->Send(to, std::move(bytes));
}

void Hosts::Await(absl::FunctionRef<bool()> is_over) {
  // A long wait leaves the core to processes that have work.
  constexpr int64_t kEagerPolls = 200;
  for (int64_t polls = 0;; ++polls) {
    {
      const std::scoped_lock lock(mutex_);
      mpi_->Flush();
      while (std::optional<Mpi::Message> message = mpi_->Poll()) {
        const int64_t channel = Pop(message->bytes);
        inboxes_[message->from].push_back({channel, std::move(message->bytes)});
      }
      if (is_over()) return;
    }
    if (polls < kEagerPolls) {
      std::this_thread::yield();
    } else {
      std::this_thread::sleep_for(std::chrono::microseconds(100));
    }
  }
}

absl::StatusOr<std::string> Hosts::Attendance(int from) {
  std::deque<Letter>& inbox = inboxes_[from];
  absl::StatusOr<std::string> bytes = absl::AbortedError(absl::StrCat(
      "rank ", from, " has ended, so rank ", rank(), " cannot go on"));
  Await([&] {
    // These are left from a run that failed.
    while (!inbox.empty() && inbox.front().channel >= 0) inbox.pop_front();
    if (inbox.empty()) return false;
    if (inbox.front().channel == kMeeting) {
      bytes = std::move(inbox.front().bytes);
      inbox.pop_front();
    }
    return true;
  });
  return bytes;
}

absl::StatusOr<std::vector<std::string>> Hosts::Meet(
    std::string_view purpose, const absl::StatusOr<std::string>& own) {
  if (size() == 1) {
    ABSL_RETURN_IF_ERROR(own.status());
    return std::vector{*own};
  }
  if (mpi_->is_finalized())
    return Invalid("another library has finalised MPI in this process");
  std::string letter =
      absl::StrCat(own.ok() ? *own : own.status().message(), purpose);
  Push(letter, std::ssize(purpose));
  Push(letter, static_cast<int64_t>(own.status().code()));
  for (int to = 0; to < size(); ++to) {
    if (to != rank()) Post(to, kMeeting, letter);
  }
  // It hears everyone out, even after an error, so that meetings stay paired.
  auto hear = [&](int from) -> absl::StatusOr<std::string> {
    if (from == rank()) return own;
    ABSL_ASSIGN_OR_RETURN(std::string bytes, Attendance(from));
    const auto code = static_cast<absl::StatusCode>(Pop(bytes));
    const int64_t length = Pop(bytes);
    const std::string theirs = bytes.substr(bytes.size() - length);
    bytes.resize(bytes.size() - length);
    if (theirs != purpose) {
      return Invalid("rank ", from, " is ", theirs, " while rank ", rank(),
                     " is ", purpose,
                     ". Every rank must make the same calls in the same order");
    }
    if (code != absl::StatusCode::kOk) return absl::Status(code, bytes);
    return bytes;
  };
  std::vector<std::string> all;
  absl::Status status;
  for (int from = 0; from < size(); ++from) {
    absl::StatusOr<std::string> heard = hear(from);
    if (heard.ok()) {
      all.push_back(*std::move(heard));
    } else if (status.ok() || absl::IsAborted(status)) {
      status = heard.status();
    }
  }
  AwaitSends();
  ABSL_RETURN_IF_ERROR(status);
  return all;
}

void Hosts::AwaitSends() {
  Await([&] { return mpi_->Flush(); });
}

absl::StatusOr<std::vector<std::string>> Hosts::Exchange(
    int64_t channel, std::vector<std::string> messages,
    absl::FunctionRef<bool()> gives_up) {
  if (size() == 1) return messages;
  for (int to = 0; to < size(); ++to) {
    if (to != rank()) Post(to, channel, std::move(messages[to]));
  }
  for (int from = 0; from < size(); ++from) {
    if (from == rank()) continue;
    std::deque<Letter>& inbox = inboxes_[from];
    bool has_come = false;
    Await([&] {
      const auto next = std::ranges::find_if(inbox, [&](const Letter& one) {
        return one.channel == channel || one.channel < 0;
      });
      if (next == inbox.end()) return gives_up();
      has_come = next->channel == channel;
      if (has_come) {
        messages[from] = std::move(next->bytes);
        inbox.erase(next);
      }
      return true;
    });
    if (!has_come) return absl::AbortedError("another replica has failed");
  }
  // Or the others would wait while this process computes.
  Await([&] { return mpi_->Flush() || gives_up(); });
  return messages;
}

void Hosts::Leave() {
  for (int to = 0; to < size(); ++to) {
    if (to != rank()) Post(to, kFarewell, "");
  }
  for (int from = 0; from < size(); ++from) {
    const std::deque<Letter>& inbox = inboxes_[from];
    if (from == rank()) continue;
    Await([&] { return !inbox.empty() && inbox.back().channel == kFarewell; });
  }
  AwaitSends();
}

}  // namespace tilewright
