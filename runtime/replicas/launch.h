// This process's rank among those that mpirun started, found without MPI.

#pragma once

namespace tilewright {

// Without mpirun, they are 0 and 1.
int ProcessRank();
int ProcessCount();

}  // namespace tilewright
