// MPI's C interface, with its errors as exceptions.
#pragma once

// The C++ bindings were removed from the standard, and do not compile without warnings.
#ifndef OMPI_SKIP_MPICXX
#define OMPI_SKIP_MPICXX 1
#endif
#ifndef MPICH_SKIP_MPICXX
#define MPICH_SKIP_MPICXX 1
#endif
#include <mpi.h>

#include <array>
#include <string_view>

#include "retape/core/error.hpp"

namespace retape::detail {

inline void check_mpi(int status, std::string_view function) {
  if (status == MPI_SUCCESS) return;
  std::array<char, MPI_MAX_ERROR_STRING> text{};
  int length = 0;
  MPI_Error_string(status, text.data(), &length);
  fail(function, text.data());
}

/// Below MPI_THREAD_SERIALIZED, MPI may only be called by the thread that started it.
inline void require_mpi_thread() {
  int level = MPI_THREAD_SINGLE;
  check_mpi(MPI_Query_thread(&level), "MPI_Query_thread");
  if (level >= MPI_THREAD_SERIALIZED) return;
  int is_main = 0;
  check_mpi(MPI_Is_thread_main(&is_main), "MPI_Is_thread_main");
  require(is_main != 0, "mpi_world", "MPI provides only ",
          level == MPI_THREAD_SINGLE ? "MPI_THREAD_SINGLE" : "MPI_THREAD_FUNNELED",
          ", so collectives must run on the thread that started it; other threads need "
          "MPI_THREAD_SERIALIZED from MPI_Init_thread");
}

}  // namespace retape::detail
