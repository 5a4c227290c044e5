#include "targets/cache/modules.h"

#include <dlfcn.h>
#include <link.h>

#include <array>
#include <climits>
#include <filesystem>
#include <span>

#include "graph/io/file.h"
#include "graph/support/fail.h"
#include "targets/host/elf_file.h"

namespace sinter::targets {
namespace {

namespace fs = std::filesystem;
using namespace std::string_view_literals;

/// Its address is one that is sure to lie in our own module.
const char anchor = 0;

std::optional<Hash> build_id_in(std::string_view notes, std::uint64_t segment_alignment) {
  const std::size_t alignment = segment_alignment == 8 ? 8 : 4;
  const auto aligned = [&](std::size_t size) {
    return (size + alignment - 1) / alignment * alignment;
  };
  constexpr std::string_view owner = "GNU\0"sv;
  while (notes.size() >= sizeof(Elf64_Nhdr)) {
    Elf64_Nhdr note{};
    std::memcpy(&note, notes.data(), sizeof note);
    const std::size_t start = aligned(sizeof note + note.n_namesz);
    if (start + note.n_descsz > notes.size()) break;
    if (note.n_type == NT_GNU_BUILD_ID && notes.substr(sizeof note, note.n_namesz) == owner) {
      return hash_bytes(notes.substr(start, note.n_descsz));
    }
    notes.remove_prefix(std::min(aligned(start + note.n_descsz), notes.size()));
  }
  return std::nullopt;
}

fs::path own_file() {
  Dl_info info{};
  void* handle = nullptr;
  if (dladdr1(&anchor, &info, &handle, RTLD_DL_LINKMAP) != 0) {
    // The name may be relative to a folder that the program has since left; the origin is not.
    const fs::path name = static_cast<const link_map*>(handle)->l_name;
    std::array<char, PATH_MAX> origin{};
    if (!name.empty() && dlinfo(handle, RTLD_DI_ORIGIN, origin.data()) == 0) {
      return origin.data() / name.filename();
    }
  }
  return "/proc/self/exe";
}

}  // namespace

std::string own_folder() {
  const fs::path file = own_file();
  std::error_code error;
  fs::path resolved = fs::canonical(file, error);
  // A program's link can still be read after its file has been replaced.
  if (error) resolved = fs::read_symlink(file, error);
  return (error ? file : resolved).parent_path();
}

SharedLibrary open_own_module(const char* title, const std::string& file) {
  // It lies beside the library, and so in ../lib from a program that holds the library's code.
  const std::string beside = own_folder() + "/" + file;
  const std::string apart = own_folder() + "/../lib/" + file;
  return {title, {beside.c_str(), apart.c_str()}};
}

Hash own_build() {
  static const Hash build = [] {
    const std::optional<Hash> loaded = loaded_build(&anchor);
    return loaded ? *loaded : build_of_file(own_file());
  }();
  return build;
}

std::optional<Hash> loaded_build(const void* address) {
  struct Search {
    std::uintptr_t address;
    std::optional<Hash> build;
  } search{reinterpret_cast<std::uintptr_t>(address), std::nullopt};

  dl_iterate_phdr(
      [](dl_phdr_info* module, std::size_t /*size*/, void* state) {
        auto& [wanted, build] = *static_cast<Search*>(state);
        const std::span segments(module->dlpi_phdr, module->dlpi_phnum);
        bool holds_address = false;
        for (const Elf64_Phdr& segment : segments) {
          const std::uintptr_t offset = wanted - module->dlpi_addr - segment.p_vaddr;
          if (segment.p_type == PT_LOAD && offset < segment.p_memsz) holds_address = true;
        }
        if (!holds_address) return 0;
        for (const Elf64_Phdr& segment : segments) {
          if (segment.p_type != PT_NOTE || build) continue;
          const auto* notes = reinterpret_cast<const char*>(module->dlpi_addr + segment.p_vaddr);
          build = build_id_in({notes, segment.p_memsz}, segment.p_align);
        }
        return 1;
      },
      &search);
  return search.build;
}

Hash build_of_file(const std::string& path) {
  const ir::MappedFile mapped(path);
  try {
    const ElfFile file(mapped.bytes());
    for (const Elf64_Phdr& segment : file.segments()) {
      if (segment.p_type != PT_NOTE) continue;
      const std::string_view notes = file.range(segment.p_offset, segment.p_filesz);
      if (const std::optional<Hash> build = build_id_in(notes, segment.p_align)) return *build;
    }
  } catch (const Error& error) {
    fail("cannot read {}: {}", path, error.what());
  }
  return hash_bytes(mapped.bytes());
}

}  // namespace sinter::targets
