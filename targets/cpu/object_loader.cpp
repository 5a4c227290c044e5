#include "targets/cpu/object_loader.h"

#include <dlfcn.h>
#include <gnu/lib-names.h>
#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cerrno>
#include <optional>
#include <system_error>
#include <utility>

#include "graph/support/fail.h"
#include "targets/host/elf_file.h"

namespace sinter::targets {
namespace {

constexpr std::uint64_t page = 4096;
/// Keeps all of an image within reach of 32-bit displacements.
constexpr std::uint64_t max_image_bytes = std::uint64_t{1} << 30;
constexpr std::uint64_t stub_bytes = 8;
constexpr std::uint64_t slot_bytes = 8;

std::uint64_t round_up(std::uint64_t value, std::uint64_t multiple) {
  return (value + multiple - 1) / multiple * multiple;
}

std::uint64_t number_of(const void* address) {
  return reinterpret_cast<std::uintptr_t>(address);
}

void* find_import(std::string_view name) {
  // A search of libm goes on into libc, which it depends on.
  static void* const library = dlopen(LIBM_SO, RTLD_NOW | RTLD_LOCAL);
  return library == nullptr ? nullptr : dlsym(library, std::string(name).c_str());
}

/// The parts of an image, in order. Each starts on a page of its own.
enum Part : std::uint8_t { code, constants, variables };
constexpr std::array<int, 3> protections{PROT_READ | PROT_EXEC, PROT_READ, PROT_READ | PROT_WRITE};

void protect(std::byte* start, std::size_t bytes, Part part) {
  if (mprotect(start, bytes, protections[part]) == 0) return;
  const int error = errno;
  const std::string cause = std::generic_category().message(error);
  if (part != code || (error != EACCES && error != EPERM)) fail("mprotect failed: {}", cause);
  fail(
      "this process is denied executable memory (mprotect: {}), as by SELinux, a seccomp filter or "
      "systemd's MemoryDenyWriteExecute. An ahead-of-time library needs none: make one with "
      "`sinter "
      "compile` or write_library, and link it into the program",
      cause);
}

/// Each object is linked alone, so weak symbols and COMDAT groups have no rivals, and are loaded as
/// they are. Every symbol gets a slot that holds its address, and every import a stub that jumps
/// through its slot, because libc may lie further away than a call can reach.
class Linker {
 public:
  explicit Linker(std::string_view object) : file_(object), sections_(file_.sections()) {
    if (file_.header().e_type != ET_REL || file_.header().e_machine != EM_X86_64) {
      fail("not a relocatable x86-64 object");
    }
    const auto table = std::find_if(sections_.begin(), sections_.end(),
                                    [](const Elf64_Shdr& s) { return s.sh_type == SHT_SYMTAB; });
    if (table == sections_.end()) fail("the object has no symbol table");
    symbols_ = ElfFile::entries<Elf64_Sym>(file_.contents(*table));
    names_ = section(table->sh_link);
    lay_out();
  }

  std::uint64_t image_bytes() const { return ends_.back(); }

  /// Code that is not position-independent must lie in the lowest 2 GiB.
  bool needs_low_addresses() const {
    bool found = false;
    for_each_relocation([&](std::size_t /*section*/, const Elf64_Rela& relocation) {
      const auto type = ELF64_R_TYPE(relocation.r_info);
      found = found || type == R_X86_64_32 || type == R_X86_64_32S;
    });
    return found;
  }

  void link(std::byte* image) {
    image_ = image;
    for (std::size_t i = 0; i < sections_.size(); ++i) {
      if (!offsets_[i] || sections_[i].sh_type == SHT_NOBITS) continue;
      const std::string_view contents = file_.contents(sections_[i]);
      std::memcpy(image + *offsets_[i], contents.data(), contents.size());
    }
    for_each_relocation(
        [&](std::size_t section, const Elf64_Rela& relocation) { relocate(section, relocation); });
    std::uint64_t begin = 0;
    for (const Part part : {code, constants, variables}) {
      if (ends_[part] > begin) protect(image + begin, ends_[part] - begin, part);
      begin = ends_[part];
    }
  }

  void* function(std::string_view name) const {
    for (const Elf64_Sym& symbol : symbols_) {
      if (ELF64_ST_TYPE(symbol.st_info) != STT_FUNC || name_of(symbol) != name) continue;
      const Elf64_Shdr& home = section(symbol.st_shndx);
      if (part_of(home) == code && symbol.st_value < home.sh_size) {
        return image_ + offsets_[symbol.st_shndx].value_or(0) + symbol.st_value;
      }
    }
    fail("the object defines no function named {}", name);
  }

 private:
  const Elf64_Shdr& section(std::uint64_t index) const {
    if (index >= sections_.size()) fail("the object has no section {}", index);
    return sections_[index];
  }

  std::string_view name_of(const Elf64_Sym& symbol) const {
    return file_.string(names_, symbol.st_name);
  }

  static std::optional<Part> part_of(const Elf64_Shdr& section) {
    if ((section.sh_flags & SHF_ALLOC) == 0) return std::nullopt;
    if ((section.sh_flags & SHF_TLS) != 0) fail("the object has thread-local variables");
    if (section.sh_type == SHT_INIT_ARRAY || section.sh_type == SHT_FINI_ARRAY) {
      fail("the object has constructors or destructors");
    }
    const bool is_writable = (section.sh_flags & SHF_WRITE) != 0;
    if ((section.sh_flags & SHF_EXECINSTR) == 0) return is_writable ? variables : constants;
    if (is_writable) fail("the object has a section that is both writable and executable");
    return code;
  }

  void lay_out() {
    std::uint64_t end = 0;
    const auto reserve = [&](std::uint64_t bytes, std::uint64_t alignment) {
      if (alignment > page || !std::has_single_bit(alignment)) {
        fail("the object asks for an alignment of {}", alignment);
      }
      const std::uint64_t start = round_up(end, alignment);
      if (bytes > max_image_bytes - start) fail("the object is larger than 1 GiB");
      end = start + bytes;
      return start;
    };
    offsets_.resize(sections_.size());
    for (const Part part : {code, constants, variables}) {
      if (part == code) stubs_ = reserve(symbols_.size() * stub_bytes, stub_bytes);
      if (part == constants) slots_ = reserve(symbols_.size() * slot_bytes, slot_bytes);
      for (std::size_t i = 0; i < sections_.size(); ++i) {
        if (part_of(sections_[i]) != part) continue;
        offsets_[i] =
            reserve(sections_[i].sh_size, std::max<std::uint64_t>(sections_[i].sh_addralign, 1));
      }
      ends_[part] = reserve(0, page);
    }
  }

  template <class Visit>
  void for_each_relocation(const Visit& visit) const {
    for (const Elf64_Shdr& table : sections_) {
      if (table.sh_type == SHT_REL) fail("the object has relocations without addends");
      if (table.sh_type != SHT_RELA || !part_of(section(table.sh_info))) continue;
      for (const Elf64_Rela& relocation : ElfFile::entries<Elf64_Rela>(file_.contents(table))) {
        visit(table.sh_info, relocation);
      }
    }
  }

  std::uint64_t address_of(const Elf64_Sym& symbol) const {
    if (symbol.st_shndx == SHN_ABS) return symbol.st_value;
    if (symbol.st_shndx == SHN_UNDEF) {
      const std::string_view name = name_of(symbol);
      if (name == "_GLOBAL_OFFSET_TABLE_") return number_of(image_ + slots_);
      const void* import = find_import(name);
      if (import == nullptr && ELF64_ST_BIND(symbol.st_info) != STB_WEAK) {
        fail("the object imports {}, which neither libc nor libm defines", name);
      }
      return number_of(import);
    }
    const std::optional<std::uint64_t> offset =
        symbol.st_shndx < offsets_.size() ? offsets_[symbol.st_shndx] : std::nullopt;
    if (!offset || symbol.st_value > sections_[symbol.st_shndx].sh_size) {
      fail("the symbol \"{}\" lies outside the loaded sections", name_of(symbol));
    }
    return number_of(image_ + *offset + symbol.st_value);
  }

  std::uint64_t slot_for(std::uint64_t symbol, std::uint64_t address) const {
    std::byte* slot = image_ + slots_ + symbol * slot_bytes;
    std::memcpy(slot, &address, sizeof address);
    return number_of(slot);
  }

  std::uint64_t stub_for(std::uint64_t symbol, std::uint64_t address) const {
    constexpr std::array<unsigned char, 2> jump_through_slot{0xff, 0x25};
    std::byte* stub = image_ + stubs_ + symbol * stub_bytes;
    const auto distance = static_cast<std::uint32_t>(slot_for(symbol, address) - number_of(stub) -
                                                     jump_through_slot.size() - 4);
    std::memcpy(stub, jump_through_slot.data(), jump_through_slot.size());
    std::memcpy(stub + jump_through_slot.size(), &distance, sizeof distance);
    return number_of(stub);
  }

  void relocate(std::size_t target, const Elf64_Rela& relocation) const {
    const std::uint64_t type = ELF64_R_TYPE(relocation.r_info);
    const std::uint64_t index = ELF64_R_SYM(relocation.r_info);
    if (type == R_X86_64_NONE) return;
    if (index >= symbols_.size()) fail("the object has no symbol {}", index);
    const Elf64_Sym& symbol = symbols_[index];
    const std::uint64_t address = index == 0 ? 0 : address_of(symbol);
    const auto addend = static_cast<std::uint64_t>(relocation.r_addend);
    const std::uint64_t offset = offsets_[target].value_or(0) + relocation.r_offset;
    const std::uint64_t place = number_of(image_) + offset;
    const std::uint64_t table = number_of(image_ + slots_);

    const auto write = [&](auto value) {
      const std::uint64_t size = sections_[target].sh_size;
      if (size < sizeof value || relocation.r_offset > size - sizeof value) {
        fail("the object has a relocation outside its section");
      }
      std::memcpy(image_ + offset, &value, sizeof value);
    };
    const auto write_narrow = [&](auto narrow, std::uint64_t value) {
      if (!std::in_range<decltype(narrow)>(static_cast<std::int64_t>(value))) {
        fail("the symbol \"{}\" is out of reach of a 32-bit relocation", name_of(symbol));
      }
      write(static_cast<decltype(narrow)>(value));
    };
    const auto write_distance = [&](std::uint64_t destination) {
      write_narrow(std::int32_t{}, destination + addend - place);
    };

    switch (type) {
      case R_X86_64_64: write(address + addend); break;
      case R_X86_64_32: write_narrow(std::uint32_t{}, address + addend); break;
      case R_X86_64_32S: write_narrow(std::int32_t{}, address + addend); break;
      case R_X86_64_PC32: write_distance(address); break;
      case R_X86_64_PLT32:
        write_distance(symbol.st_shndx == SHN_UNDEF ? stub_for(index, address) : address);
        break;
      case R_X86_64_GOTPCREL:
      case R_X86_64_GOTPCRELX:
      case R_X86_64_REX_GOTPCRELX: write_distance(slot_for(index, address)); break;
      // The rest are those of the large code model.
      case R_X86_64_PC64: write(address + addend - place); break;
      case R_X86_64_GOTPC32: write_distance(table); break;
      case R_X86_64_GOTPC64: write(table + addend - place); break;
      case R_X86_64_GOTOFF64:
      case R_X86_64_PLTOFF64: write(address + addend - table); break;
      case R_X86_64_GOT64: write(slot_for(index, address) + addend - table); break;
      default: fail("the object has a relocation of the unsupported type {}", type);
    }
  }

  ElfFile file_;
  std::vector<Elf64_Shdr> sections_;
  std::vector<Elf64_Sym> symbols_;
  Elf64_Shdr names_{};
  /// Offsets in the image: of each section that is loaded, of the tables, and of each part's end.
  std::vector<std::optional<std::uint64_t>> offsets_;
  std::uint64_t stubs_ = 0;
  std::uint64_t slots_ = 0;
  std::array<std::uint64_t, 3> ends_{};
  std::byte* image_ = nullptr;
};

}  // namespace

void LoadedObject::Unmap::operator()(std::byte* start) const {
  munmap(start, bytes);
}

LoadedObject::LoadedObject(std::string_view object, std::string_view entry) try {
  Linker linker(object);
  const int flags = MAP_PRIVATE | MAP_ANONYMOUS | (linker.needs_low_addresses() ? MAP_32BIT : 0);
  void* image = mmap(nullptr, linker.image_bytes(), PROT_READ | PROT_WRITE, flags, -1, 0);
  if (image == MAP_FAILED) fail("mmap failed: {}", std::generic_category().message(errno));
  image_ = {static_cast<std::byte*>(image), Unmap{linker.image_bytes()}};
  linker.link(image_.get());
  entry_ = linker.function(entry);
} catch (const Error& error) {
  fail("cannot load a compiled kernel: {}", error.what());
}

}  // namespace sinter::targets
