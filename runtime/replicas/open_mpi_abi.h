// What Tilewright uses of libmpi.so.40, so that building needs no MPI.
// python/tests/mpi_test.py checks all of it against Open MPI's own mpi.h.

#pragma once

#include <cstddef>

struct ompi_communicator_t;
struct ompi_datatype_t;
struct ompi_request_t;
struct ompi_status_public_t;

namespace tilewright::open_mpi {

using Comm = ompi_communicator_t*;
using Datatype = ompi_datatype_t*;
using Request = ompi_request_t*;
using StatusPointer = ompi_status_public_t*;
using CopyCallback = int(Comm, int, void*, void*, void*, int*);
using DeleteCallback = int(Comm, int, void*, void*);

// What a StatusPointer points to.
struct Status {
  int source;
  int tag;
  int error;
  int cancelled;
  size_t count;
};

inline constexpr int kSuccess = 0;
inline constexpr int kAnySource = -1;
inline constexpr int kAnyTag = -1;
inline constexpr int kThreadSerialized = 2;

// MPI_COMM_WORLD, MPI_COMM_SELF and MPI_BYTE are the addresses of these
// symbols.
inline constexpr const char* kWorld = "ompi_mpi_comm_world";
inline constexpr const char* kSelf = "ompi_mpi_comm_self";
inline constexpr const char* kByte = "ompi_mpi_byte";

// Each function's name, less "MPI_", and its parameters. They all give an int.
#define TW_MPI_FUNCTIONS(X)                                          \
  X(Init_thread, int*, char***, int, int*)                           \
  X(Initialized, int*)                                               \
  X(Query_thread, int*)                                              \
  X(Finalize, void)                                                  \
  X(Finalized, int*)                                                 \
  X(Comm_dup, Comm, Comm*)                                           \
  X(Comm_create_keyval, CopyCallback*, DeleteCallback*, int*, void*) \
  X(Comm_set_attr, Comm, int, void*)                                 \
  X(Comm_rank, Comm, int*)                                           \
  X(Comm_size, Comm, int*)                                           \
  X(Isend, const void*, int, Datatype, int, int, Comm, Request*)     \
  X(Test, Request*, int*, StatusPointer)                             \
  X(Iprobe, int, int, Comm, int*, StatusPointer)                     \
  X(Get_count, const ompi_status_public_t*, Datatype, int*)          \
  X(Recv, void*, int, Datatype, int, int, Comm, StatusPointer)

}  // namespace tilewright::open_mpi
