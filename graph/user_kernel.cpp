#include "graph/user_kernel.h"

#include <algorithm>
#include <cctype>
#include <charconv>

#include "graph/support/fail.h"
#include "graph/support/spirv.h"

namespace sinter::ir {
namespace {

constexpr std::size_t absent = std::string_view::npos;

bool is_in_name(char letter) {
  return std::isalnum(static_cast<unsigned char>(letter)) != 0 || letter == '_' || letter == '$';
}

/// Blanks, so that positions stay.
std::string without_comments(std::string ptx) {
  for (std::size_t at = ptx.find('/'); at != absent; at = ptx.find('/', at + 1)) {
    const bool is_line = ptx.compare(at, 2, "//") == 0;
    if (!is_line && ptx.compare(at, 2, "/*") != 0) continue;
    const std::size_t end = ptx.find(is_line ? "\n" : "*/", at + 2);
    const std::size_t length =
        std::min(end == absent ? end : end + (is_line ? 0 : 2), ptx.size()) - at;
    ptx.replace(at, length, length, ' ');
  }
  return ptx;
}

std::size_t count_of(std::string_view part, std::string_view words) {
  std::size_t count = 0;
  for (auto at = words.find(part); at != absent; at = words.find(part, at + 1)) ++count;
  return count;
}

struct PtxEntry {
  std::size_t name_start = 0;
  std::size_t name_length = 0;
  std::string parameters;
};

PtxEntry entry_of(const std::string& source) {
  constexpr std::string_view directive = ".entry";
  const std::string ptx = without_comments(source);
  if (const std::size_t count = count_of(directive, ptx); count != 1) {
    fail("expected one .entry in the PTX, got {}", count);
  }
  const auto start =
      std::find_if(ptx.begin() + ptx.find(directive) + directive.size(), ptx.end(), is_in_name);
  const auto end = std::find_if_not(start, ptx.end(), is_in_name);
  return {static_cast<std::size_t>(start - ptx.begin()),
          static_cast<std::size_t>(end - start),
          {end, std::find(end, ptx.end(), ')')}};
}

void check_ptx(const UserKernelCall& call, std::size_t arguments) {
  const std::string parameters = entry_of(call.ptx).parameters;
  const std::size_t all = count_of(".param", parameters);
  const std::size_t wide =
      count_of(".u64", parameters) + count_of(".s64", parameters) + count_of(".b64", parameters);
  if (all != arguments || wide != arguments) {
    fail(
        "expected the PTX to take {} parameters of 64 bits, one for each input, result and size; "
        "it takes {}, of which {} have 64 bits",
        arguments, all, wide);
  }
  if (call.threads < 1 || call.shared_bytes < 0) {
    fail("expected 1 thread or more and 0 shared bytes or more, got {} and {}", call.threads,
         call.shared_bytes);
  }
}

void check_spirv(const UserKernelCall& call, std::size_t arguments) {
  const SpirvSummary summary = summarize_spirv(from_hexadecimal(call.spirv));
  if (summary.argument_words > arguments) {
    fail(
        "expected the SPIR-V to take at most {} arguments, one for each input, result and size; it "
        "takes {}",
        arguments, summary.argument_words);
  }
}

}  // namespace

std::string to_hexadecimal(std::string_view bytes) {
  constexpr std::string_view alphabet = "0123456789abcdef";
  std::string digits;
  for (const unsigned char byte : bytes) digits.append({alphabet[byte >> 4], alphabet[byte & 15]});
  return digits;
}

std::string from_hexadecimal(std::string_view digits) {
  std::string bytes;
  for (; !digits.empty(); digits.remove_prefix(2)) {
    const std::string_view pair = digits.substr(0, 2);
    unsigned char byte = 0;
    if (std::from_chars(pair.begin(), pair.end(), byte, 16).ptr - pair.begin() != 2) {
      fail("expected pairs of hexadecimal digits, got \"{}\"", pair);
    }
    bytes.push_back(static_cast<char>(byte));
  }
  return bytes;
}

void check_user_kernel(const UserKernelCall& call, std::size_t operands) try {
  if (call.dtypes.empty() || call.dtypes.size() != call.shapes.size()) {
    fail("expected a dtype and a shape for each of 1 result or more");
  }
  if (call.halide.empty() && call.ptx.empty() && call.spirv.empty()) {
    fail("expected a Halide pipeline, PTX or SPIR-V, got none");
  }
  const std::size_t given = operands + call.sizes.size();
  if (!call.halide.empty() && call.halide_arguments.size() != given) {
    fail("the Halide pipeline takes {} inputs and sizes, got {}", call.halide_arguments.size(),
         given);
  }
  if (!call.ptx.empty()) check_ptx(call, given + call.dtypes.size());
  if (!call.spirv.empty()) check_spirv(call, given + call.dtypes.size());
} catch (const Error& error) {
  fail("the kernel {}: {}", call.name, error.what());
}

std::vector<TensorType> result_types(const UserKernelCall& call) {
  std::vector<TensorType> types;
  types.reserve(call.dtypes.size());
  for (const DType dtype : call.dtypes) types.push_back({dtype, call.shapes[types.size()]});
  return types;
}

std::string ptx_with_entry(const UserKernelCall& call, std::string_view symbol) {
  const PtxEntry entry = entry_of(call.ptx);
  return std::string(call.ptx).replace(entry.name_start, entry.name_length, symbol);
}

}  // namespace sinter::ir
