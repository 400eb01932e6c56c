// This process's place among those that mpirun started. Asking needs no MPI.

#pragma once

namespace tilewright {

// Without mpirun, they are 0 and 1.
int ProcessRank();
int ProcessCount();

}  // namespace tilewright
