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

}  // namespace retape::detail
