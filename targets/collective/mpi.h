#pragma once

#include <cstddef>
#include <functional>

#include "graph/exchange.h"
#include "targets/collective/launcher.h"
#include "targets/host/shared_library.h"

namespace sinter::targets {

void check_mpi(const char* call, int code);

/// Open MPI, opened at run time. Its few declarations are repeated here, so that building needs no
/// MPI. One thread at a time calls it. The program may use MPI too.
class Mpi {
 public:
  /// Joins the job, and initializes MPI unless the program has. `before_finalize` is called by
  /// whoever finalizes MPI, while it still works, so this must never be destroyed.
  Mpi(const Launcher& launcher, std::function<void()> before_finalize);

  /// Whether the process has the library already.
  static bool is_loaded();

  int rank() const { return rank_; }
  int size() const { return size_; }
  int local_rank() const { return local_rank_; }

  void exchange(const ir::Exchange& exchange, const void* source, void* destination) const;
  /// Gathers a few bytes from each rank. It sleeps while it waits, where MPI would spin and take a
  /// core from the kernels.
  void meet(const void* own, void* all, int bytes) const;

  bool was_initialized_by_program() const { return was_initialized_by_program_; }
  /// False if the program has asked MPI for less than that.
  bool serves_any_thread() const;
  /// Throws unless MPI lets this thread call it.
  void check_thread() const;
  /// Does nothing the second time.
  void finalize() const;

 private:
  /// Communicators, datatypes and the like are all pointers.
  using Handle = void*;
  template <class... Parameters>
  using Call = Function<int(Parameters...), check_mpi>;

  /// The answer of a function that takes nothing but the place for it.
  int ask(const char* function) const;
  void initialize(const Launcher& launcher);
  void watch_for_finalize();
  Handle type_of(DType dtype) const;
  /// These take any count, where MPI's are ints.
  void sum(const char* source, char* destination, const ir::Exchange& exchange, int root) const;
  void broadcast(const char* source, char* destination, std::size_t bytes, int root) const;

  static constexpr const char* file_name = "libmpi.so.40";
  SharedLibrary library_{"Open MPI", {file_name}};
  Handle bytes_ = library_.variable("ompi_mpi_byte");
  Handle sum_ = library_.variable("ompi_mpi_op_sum");
  Call<const void*, void*, int, Handle, Handle, Handle> all_reduce_{library_, "MPI_Allreduce"};
  Call<const void*, void*, int, Handle, Handle, Handle> reduce_scatter_{library_,
                                                                        "MPI_Reduce_scatter_block"};
  Call<const void*, void*, int, Handle, Handle, int, Handle> reduce_{library_, "MPI_Reduce"};
  Call<void*, int, Handle, int, Handle> broadcast_{library_, "MPI_Bcast"};
  Call<const void*, int, Handle, void*, int, Handle, Handle> all_gather_{library_, "MPI_Allgather"};
  Call<const void*, int, Handle, void*, int, Handle, Handle, Handle*> start_all_gather_{
      library_, "MPI_Iallgather"};
  Call<Handle*, int*, void*> test_{library_, "MPI_Test"};

  Handle world_ = nullptr;
  std::function<void()> before_finalize_;
  bool was_initialized_by_program_ = false;
  int thread_level_ = 0;
  int rank_ = 0;
  int size_ = 1;
  int local_rank_ = 0;
};

}  // namespace sinter::targets
