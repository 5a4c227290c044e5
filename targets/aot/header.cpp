#include "targets/aot/header.h"

#include <algorithm>
#include <array>

#include "targets/aot/c_text.h"
#include "targets/aot/vulkan_parts.h"

// In the texts here, @ stands for the library's name.
namespace sinter::targets::aot {
namespace {

constexpr const char* cpu_context = R"(
/* Does a share of a kernel. */
typedef int (*@_task)(void* closure, int index);

/* Start from all zeros, and set what you need. Calls may run at once if each has its own arena, and
   its own state if it has any. They allocate nothing, take no lock and make no system call. */
typedef struct @_context {
  /* @_ARENA_BYTES, or what the call needs, aligned to 64. It keeps nothing between calls. */
  void* arena;
  /* @_STATE_BYTES, aligned to 8 at least, and set up by @_state_init. */
  void* state;
  /* The contents of a weights file, aligned to 8 at least, and their size. Null stands for the
     embedded weights, if there are any. Calls only read them. */
  const void* weights;
  size_t weights_bytes;
  /* Null to use the calling thread alone. Otherwise it calls task(closure, index) once for each
     index below count, on any threads, waits for them, and returns 0. Anything else fails the call.
     count is at most @_THREADS. */
  int (*parallel_for)(void* user, int count, @_task task, void* closure);
  void* user;
} @_context;

/* Gives context->state its initial values. The block can then be copied or stored as bytes. */
int @_state_init(const @_context* context);
)";

constexpr const char* cuda_context = R"(
/* Start from all zeros, and set what you need. Each function works in the calling thread's current
   CUDA context, which the runtime API makes at its first cudaMalloc. Calls only queue their work.
   They may run at once if each has its own arena, and its own state if it has any. */
typedef struct @_context {
  /* Device memory: @_ARENA_BYTES, or what the call needs, aligned to 256. It keeps nothing
     between calls. */
  void* arena;
  /* Device memory: @_STATE_BYTES, aligned to 16 at least, and set up by @_state_init. The first
     call with a copy of such a block waits for the stream, to check it. */
  void* state;
  /* Host memory: the contents of a weights file, aligned to 8 at least, and their size. Null stands
     for the embedded weights, if there are any. Only @_load and @_state_init read them. */
  const void* weights;
  size_t weights_bytes;
  /* A CUstream or cudaStream_t. Null is the default stream. */
  void* stream;
  /* While this is null, a function that checks indices waits for the stream, and reports a bad one.
     Point it to device memory that holds 0, and it does not wait: a bad index makes that nonzero,
     and it is then up to you to reset the state. */
  int32_t* index_error;
  /* Set by @_load. Copies of a context share it; unload only one of them. */
  void* loaded;
} @_context;

/* Loads the kernels and copies the weights to the GPU, unless that was done. The first call of any
   other function does this too. To change the weights, unload first. */
int @_load(@_context* context);
/* Waits for the GPU, and frees what was loaded. */
int @_unload(@_context* context);

/* Gives context->state its initial values. The block can then be copied or stored as bytes. */
int @_state_init(@_context* context);
)";

constexpr const char* bad_index_functions = R"(
/* After @_BAD_INDEX, and before the arena is used again: the index, and the extent of its axis.
   That is -1 if what failed has no index. */
int @_bad_index({0}@_context* context, int64_t* index, int64_t* extent);

#if __STDC_HOSTED__
/* Writes @_message(status) to text, with what @_bad_index adds to it, and returns text. */
static inline const char* @_explain({0}@_context* context, int status, char* text, size_t size) {{
  int64_t index = 0, extent = -1;
  if (@_KIND(status) == @_BAD_INDEX && @_bad_index(context, &index, &extent) == 0 && extent >= 0) {{
    snprintf(text, size, "%s: it is %lld, and the axis has %lld elements", @_message(status),
             (long long)index, (long long)extent);
  }} else {{
    snprintf(text, size, "%s", @_message(status));
  }}
  return text;
}}
#endif
)";

constexpr const char* tbb_adapter = R"(
/* For C++: define @_USE_TBB before including this file, set context.parallel_for to
   @_tbb_parallel_for, and link with oneTBB. Its threads take on the caller's floating-point mode. */
#if defined(__cplusplus) && defined(@_USE_TBB)
#include <oneapi/tbb/parallel_for.h>

extern "C" inline int @_tbb_parallel_for(void*, int count, @_task task, void* closure) {
  try {
    tbb::task_group_context group(tbb::task_group_context::isolated,
                                  tbb::task_group_context::fp_settings);
    tbb::parallel_for(0, count, [=](int index) { task(closure, index); },
                      tbb::simple_partitioner(), group);
    return 0;
  } catch (...) {
    return 1;
  }
}
#endif
)";

struct FailureText {
  Failure failure;
  const char* constant;
  const char* message;
};

constexpr std::array<FailureText, 13> failures{{
    {Failure::null_pointer, "NULL_POINTER", "the context is a null pointer"},
    {Failure::misaligned, "MISALIGNED", "a pointer is misaligned"},
    {Failure::overlap, "OVERLAP", "buffers overlap"},
    {Failure::bad_size, "BAD_SIZE", "a size is out of bounds"},
    {Failure::bad_index, "BAD_INDEX", "an index is out of range"},
    {Failure::bad_weights, "BAD_WEIGHTS", "the weights do not fit"},
    {Failure::bad_state, "BAD_STATE", "the state does not fit"},
    {Failure::unsupported_cpu, "UNSUPPORTED_CPU",
     "this processor lacks the instructions that the library was compiled for"},
    {Failure::hook_failed, "HOOK_FAILED", "parallel_for failed, or did not run its tasks"},
    {Failure::out_of_memory, "OUT_OF_MEMORY", "the host is out of memory"},
    {Failure::cuda_failed, "CUDA_FAILED", "a CUDA call failed; status / 256 is its CUresult"},
    {Failure::cublas_failed, "CUBLAS_FAILED",
     "a cuBLASLt call failed; status / 256 is its cublasStatus_t"},
    {Failure::vulkan_failed, "VULKAN_FAILED",
     "a Vulkan call failed; -(status / 256) is its VkResult"},
}};

/// The CUresults that a caller's mistake is likeliest to cause.
constexpr std::array<std::pair<int, const char*>, 4> cuda_errors{{
    {2, "the GPU is out of memory"},
    {3, "CUDA is not initialized: make a context current first, as cudaMalloc does"},
    {201, "this thread has no current CUDA context: make one current, as cudaSetDevice does"},
    {700, "a kernel met an illegal address: every tensor must be in device memory"},
}};

std::string c_type(DType dtype, const std::string& library) {
  if (is_complex(dtype)) return text("{}_{}", library, dtype);
  if (dtype == f32 || dtype == f64) return dtype == f32 ? "float" : "double";
  return text("{}int{}_t", is_signed_integer(dtype) ? "" : "u", 8 * size_of(dtype));
}

class HeaderWriter {
 public:
  explicit HeaderWriter(const LibraryParts& library)
      : library_(library),
        name_(library.name),
        is_gpu_(library.platform.is_gpu()),
        is_vulkan_(library.platform.is_vulkan()) {}

  std::string write(const std::vector<Entry>& entries) {
    add_opening();
    add_fixed(is_vulkan_ ? vulkan_context_text(library_.vulkan_needs)
              : is_gpu_  ? cuda_context
                         : cpu_context);
    add_complex_types(entries);
    add_state();
    for (const Entry& entry : entries) add_function(entry);
    add_statuses();
    add_fixed(text(bad_index_functions, is_gpu_ ? "" : "const "));
    add_fixed("\n#ifdef __cplusplus\n}\n#endif\n");
    if (!is_gpu_) add_fixed(tbb_adapter);
    add_fixed("\n#endif\n");
    return std::move(header_);
  }

 private:
  void add_fixed(std::string_view pattern) {
    for (const char c : pattern) header_ += c == '@' ? name_ : std::string(1, c);
  }
  std::string macro(const std::string& name, std::int64_t value) const {
    return text("#define {}_{} {}\n", name_, name, value);
  }

  void add_opening() {
    const char* libraries = is_vulkan_            ? "-lvulkan"
                            : library_.has_matmul ? "-lcuda -lcublasLt"
                                                  : "-lcuda";
    add_fixed(text("/* Written by Sinter, for {}. Link with lib@.a and {}.\n",
                   library_.platform.description(), is_gpu_ ? libraries : "-lm"));
    add_fixed(library_.embeds_weights ? "   The weights are embedded.\n"
                                      : "   The weights are in @.weights.\n");
    add_fixed(R"(
   Each function returns 0, or a status that @_message explains. Tensors are dense and row-major,
   and outputs must overlap nothing else. f16 and bf16 go as their bits, and bool as 0 or 1.)");
    if (is_gpu_) add_fixed("\n   Tensors are in device memory, aligned to 16 bytes.");
    add_fixed(R"( */
#ifndef @_HEADER
#define @_HEADER

#include <stddef.h>
#include <stdint.h>
#if __STDC_HOSTED__
#include <stdio.h>
#endif

#ifdef __cplusplus
extern "C" {
#endif

)");
    header_ += macro("ARENA_BYTES", library_.arena_bytes);
    header_ += macro("STATE_BYTES", library_.stored.state_bytes);
    if (!is_gpu_) header_ += macro("THREADS", library_.platform.workers);
  }

  void add_complex_types(const std::vector<Entry>& entries) {
    for (const DType dtype : {c64, c128}) {
      const auto has_it = [&](const Entry& entry) {
        return std::ranges::count(entry.graph.nodes, dtype,
                                  [](const ir::Node& node) { return node.type.dtype; }) > 0;
      };
      if (std::ranges::none_of(entries, has_it)) continue;
      const std::string part = c_type(ir::part_dtype(dtype), name_);
      header_ += text("\n/* It lies as {0} _Complex and std::complex<{0}> do. */\n", part);
      header_ += text("typedef struct {{\n  {} real, imag;\n}} {};\n", part, c_type(dtype, name_));
    }
  }

  void add_state() {
    if (library_.stored.state.empty()) return;
    header_ += "\n/* Where each tensor lies in the state, in bytes. */\n";
    Identifiers identifiers;
    for (const StateTensor& tensor : library_.stored.state) {
      header_ +=
          text("#define {}_{} {} /* {} */\n", name_, identifiers.make("OFFSET_", tensor.name),
               tensor.offset, comment_text(text("{}: {}", tensor.name, tensor.type)));
    }
  }

  void add_function(const Entry& entry) {
    std::string comment;
    std::string macros;
    std::string parameters = text("{}{}_context* context", is_gpu_ ? "" : "const ", name_);
    std::string sizes;
    constexpr const char* on_host = ", in host memory";
    Identifiers identifiers;
    const auto add = [&](const std::string& type, const std::string& identifier,
                         const std::string& description) {
      parameters += text(",\n    {} {}", type, identifier);
      comment +=
          text("{} {}: {}\n", comment.empty() ? "/*" : "  ", identifier, comment_text(description));
    };
    for (const Dim& symbol : entry.symbols) {
      const std::string identifier = identifiers.make("dim_", to_string(symbol));
      add("int64_t", identifier, text("from {} to {}", symbol.lower_bound(), symbol.upper_bound()));
      sizes += text("int64_t {}, ", identifier);
      macros += macro(text("{}_MIN_{}", entry.name, symbol), symbol.lower_bound());
      macros += macro(text("{}_MAX_{}", entry.name, symbol), symbol.upper_bound());
    }
    const auto add_tensor = [&](bool is_input, const std::string& name, const ir::TensorType& type,
                                const Dim& elements, const std::string& remark,
                                bool stays_on_host) {
      const std::string identifier = identifiers.make(is_input ? "in_" : "out_", name);
      add(is_vulkan_ && !stays_on_host
              ? name_ + "_address"
              : (is_input ? "const " : "") + c_type(type.dtype, name_) + "*",
          identifier, to_string(type) + remark);
      macros += macro(text("{}_ELEMENTS_{}", entry.name, identifier), elements.upper_bound());
      return identifier;
    };
    for (const int input : entry.inputs) {
      const ir::Input& declared = entry.graph.inputs[input];
      const bool stays_on_host = is_gpu_ && declared.kind == ir::InputKind::scalar;
      const ir::TensorType& type = entry.input_type(input);
      add_tensor(true, declared.name, type, type.shape.elements(), stays_on_host ? on_host : "",
                 stays_on_host);
    }
    for (const Entry::Output& output : entry.outputs) {
      const std::string& name = entry.graph.outputs[output.number].name;
      const ir::TensorType& type = entry.output_type(output.number);
      const std::string room =
          output.has_found_extents ? text(", with room for {} elements", output.room_elements) : "";
      const std::string tensor = add_tensor(false, name, type, output.room_elements, room, false);
      if (!output.has_found_extents) continue;
      add("int64_t*", identifiers.make("extents_", name),
          text("int64_t[{}], for the extents of {}, which values decide{}", type.shape.size(),
               tensor, is_gpu_ ? on_host : ""));
    }
    if (!comment.empty()) comment += "   ELEMENTS is the most that a tensor can have. */\n";
    header_ += text("\n{}int {}_{}({});\n{}", comment, name_, entry.name, parameters, macros);
    header_ += text(
        "/* The arena that a call of these sizes needs. It is at most {0}_ARENA_BYTES. */\n"
        "int {0}_{1}({2}int64_t* bytes);\n",
        name_, arena_function_of(entry.name), sizes);
  }

  void add_statuses() {
    add_fixed("\n/* What @_KIND(status) can be. */\nenum {\n  @_OK = 0");
    for (const FailureText& each : failures) {
      add_fixed(text(",\n  @_{} = {}", each.constant, static_cast<int>(each.failure)));
    }
    add_fixed(R"(
};
#define @_KIND(status) ((status) % 256)

static inline const char* @_message(int status) {
  switch (status) {
    case 0: return "success";
)");
    const auto add_case = [&](int code, std::string_view message) {
      header_ += text("    case {}: return {};\n", code, string_literal(message));
    };
    for (const auto& [code, message] : library_.statuses.messages()) add_case(code, message);
    if (is_vulkan_) {
      for (const auto& [code, message] : vulkan_messages()) add_case(code, message);
    }
    for (const auto& [result, message] : cuda_errors) {
      if (!library_.platform.is_cuda()) break;
      add_case(runtime::status_of(Failure::cuda_failed, result), message);
    }
    add_fixed("    default: break;\n  }\n  switch (@_KIND(status)) {\n");
    for (const FailureText& each : failures) add_case(static_cast<int>(each.failure), each.message);
    add_fixed("    default: return \"not a status of this library\";\n  }\n}\n");
  }

  const LibraryParts& library_;
  const std::string& name_;
  bool is_gpu_;
  bool is_vulkan_;
  std::string header_;
};

}  // namespace

std::string make_header(const LibraryParts& library, const std::vector<Entry>& entries) {
  return HeaderWriter(library).write(entries);
}

bool is_reserved(const std::string& name) {
  constexpr std::array own{
      "context",          "task",      "state_init", "load",     "unload", "message",
      "tbb_parallel_for", "address",   "device",     "allocate", "free",   "upload",
      "download",         "bad_index", "explain"};
  // Capitals are kept for macros, so that a later release can add some.
  const bool starts_with_capital = name[0] >= 'A' && name[0] <= 'Z';
  return starts_with_capital || name.starts_with("internal_") ||
         std::find(own.begin(), own.end(), name) != own.end();
}

}  // namespace sinter::targets::aot
