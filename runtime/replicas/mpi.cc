#include "runtime/replicas/mpi.h"

#include <dlfcn.h>

#include <cstdlib>
#include <type_traits>
#include <utility>

namespace tilewright {
namespace {

// MPI counts in ints, so a long message goes in pieces, which its tags mark.
constexpr size_t kPieceBytes = size_t{1} << 20;
constexpr int kLastPiece = 0;
constexpr int kMorePieces = 1;

absl::StatusOr<void*> OpenLibrary() {
  std::string path = "libmpi.so.40";
  if (const char* given = std::getenv("TILEWRIGHT_LIBMPI")) {
    path = given;
  } else if (const char* folder = std::getenv("OMPI_LIBDIR_LOC")) {
    path = absl::StrCat(folder, "/", path);  // mpirun's own.
  }
  // Global, since Open MPI's plug-ins take their symbols from it.
  void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_GLOBAL);
  if (library != nullptr) return library;
  return Invalid("mpirun started this process, but Open MPI does not load: ",
                 dlerror(), ". Set TILEWRIGHT_LIBMPI to its libmpi.so.40");
}

}  // namespace

absl::StatusOr<std::unique_ptr<Mpi>> Mpi::Start(void (*farewell)()) {
  ABSL_ASSIGN_OR_RETURN(void* const library, OpenLibrary());
  auto mpi = std::make_unique<Mpi>();
  Api& api = mpi->api_;
  const char* missing = nullptr;
  auto find = [&](auto& pointer, const char* name) {
    pointer = reinterpret_cast<std::remove_reference_t<decltype(pointer)>>(
        dlsym(library, name));
    if (pointer == nullptr) missing = name;
  };
#define TW_FIND(name, ...) find(api.name, "MPI_" #name);
  TW_MPI_FUNCTIONS(TW_FIND)
#undef TW_FIND
  find(api.world, open_mpi::kWorld);
  find(api.self, open_mpi::kSelf);
  find(api.byte, open_mpi::kByte);
  if (missing != nullptr)
    return Invalid("the MPI library is not Open MPI: it has no ", missing);

  if (mpi->is_finalized())
    return Invalid("another library has finalised MPI in this process");
  int is_started = 0;
  api.Initialized(&is_started);
  int level = 0;
  const int status = is_started != 0
                         ? api.Query_thread(&level)
                         : api.Init_thread(nullptr, nullptr,
                                           open_mpi::kThreadSerialized, &level);
  if (status != open_mpi::kSuccess || level < open_mpi::kThreadSerialized) {
    return Unsupported(
        "MPI runs without support for threads. A library that starts it must "
        "ask for MPI_THREAD_SERIALIZED or more");
  }
  api.Comm_dup(api.world, &mpi->own_);
  api.Comm_rank(mpi->own_, &mpi->rank_);
  api.Comm_size(mpi->own_, &mpi->size_);
  // MPI_Finalize begins by deleting the attributes of MPI_COMM_SELF.
  int key = 0;
  api.Comm_create_keyval(
      [](open_mpi::Comm, int, void*, void*, void*, int* is_copied) {
        *is_copied = 0;
        return open_mpi::kSuccess;
      },
      [](open_mpi::Comm, int, void* callback, void*) {
        reinterpret_cast<void (*)()>(callback)();
        return open_mpi::kSuccess;
      },
      &key, nullptr);
  api.Comm_set_attr(api.self, key, reinterpret_cast<void*>(farewell));
  return mpi;
}

bool Mpi::is_finalized() const {
  int is_over = 0;
  api_.Finalized(&is_over);
  return is_over != 0;
}

void Mpi::Finalize() const {
  if (!is_finalized()) api_.Finalize();
}

void Mpi::Send(int to, std::string bytes) {
  Sending& sending = sending_.emplace_back(std::move(bytes));
  std::string_view rest = sending.bytes;
  do {
    const std::string_view piece = rest.substr(0, kPieceBytes);
    rest.remove_prefix(piece.size());
    api_.Isend(piece.data(), static_cast<int>(piece.size()), api_.byte, to,
               rest.empty() ? kLastPiece : kMorePieces, own_,
               &sending.pieces.emplace_back());
  } while (!rest.empty());
}

bool Mpi::Flush() {
  for (Sending& sending : sending_) {
    for (int is_done = 1; is_done != 0 && !sending.pieces.empty();) {
      api_.Test(&sending.pieces.front(), &is_done, nullptr);
      if (is_done != 0) sending.pieces.pop_front();
    }
  }
  sending_.remove_if([](const Sending& one) { return one.pieces.empty(); });
  return sending_.empty();
}

std::optional<Mpi::Message> Mpi::Poll() {
  while (true) {
    open_mpi::Status status{};
    auto* const opaque = reinterpret_cast<open_mpi::StatusPointer>(&status);
    int has_come = 0;
    api_.Iprobe(open_mpi::kAnySource, open_mpi::kAnyTag, own_, &has_come,
                opaque);
    if (has_come == 0) return std::nullopt;
    int count = 0;
    api_.Get_count(opaque, api_.byte, &count);
    std::string& bytes = arriving_[status.source];
    bytes.resize(bytes.size() + count);
    api_.Recv(bytes.data() + bytes.size() - count, count, api_.byte,
              status.source, status.tag, own_, nullptr);
    if (status.tag == kLastPiece)
      return Message{status.source, std::exchange(bytes, {})};
  }
}

}  // namespace tilewright
