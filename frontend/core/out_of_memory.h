#pragma once

#include <new>

#include "frontend/core/context.h"
#include "graph/memory_account.h"
#include "graph/support/fail.h"

namespace sinter::frontend {

/// For a handler of `std::bad_alloc` around work that is all ours, such as planning and running.
[[noreturn]] inline void fail_out_of_memory() {
  // Frees the memory for the message, and for the caller's next try.
  ir::host_memory_account().release();
  fail("{}out of host memory", message_prefix());
}

}  // namespace sinter::frontend
