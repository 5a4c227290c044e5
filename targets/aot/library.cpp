#include "targets/aot/library.h"

#include <sinter/settings.h>

#include <list>
#include <set>
#include <unordered_map>

#include "graph/io/file.h"
#include "graph/support/settings.h"
#include "passes/fusion/kernel_analysis.h"
#include "schedulers/rules/device_rules.h"
#include "targets/aot/c_text.h"
#include "targets/aot/header.h"
#include "targets/aot/objects.h"
#include "targets/host/host_cpu.h"
#include "targets/plan/build_plan.h"

namespace sinter::targets::aot {
namespace {

using passes::Bf16Products;
using schedulers::Dots;
using schedulers::KernelSource;

/// A program's code and data must lie within 2 GiB of each other.
constexpr std::int64_t most_embedded_bytes = std::int64_t{3} << 29;

void check_names(const LibraryRequest& request) {
  const auto check = [](const char* what, const std::string& name) {
    if (is_identifier(name)) return;
    fail("the name of {} must be a letter followed by letters, digits and underscores, not \"{}\"",
         what, name);
  };
  check("a library", request.name);
  if (request.graphs.empty()) fail("a library needs at least one entry point");
  std::set<std::string> taken;
  for (const NamedGraph& named : request.graphs) {
    check("an entry point", named.name);
    if (is_reserved(named.name)) {
      fail("an entry point cannot be named {}: that is kept for the library's own use", named.name);
    }
    if (!taken.insert(named.name).second) fail("more than one entry point is named {}", named.name);
  }
  for (const NamedGraph& named : request.graphs) {
    if (const std::string own = arena_function_of(named.name); taken.contains(own))
      fail("an entry point cannot be named {}: that tells the arena of {}", own, named.name);
  }
}

passes::Layout layout_on(schedulers::Architecture architecture) {
  return schedulers::rules_for({.architecture = architecture, .winograd = settings().winograd})
      ->layout();
}

Bf16Products bf16_products_for(const LibraryRequest& request) {
  const bool may_have_dots = request.platform.architectures.back() == Architecture::x86_64_avx512;
  if (request.rounds_products && !may_have_dots)
    fail("bf16 products need a library for the cpu, and for the processor x86-64 or avx512");
  return passes::choose_bf16_products(may_have_dots, request.rounds_products);
}

std::vector<Entry> entries_for(const LibraryRequest& request) {
  // Version 1 of the weights file has plain matrices. A library that rounds them has none of that
  // version.
  const bool may_pack = request.weights.empty() && !request.platform.is_gpu();
  passes::WeightForms forms{layout_on(request.platform.architectures.at(0)),
                            bf16_products_for(request)};
  if (!request.weights.empty() && !request.rounds_products)
    forms = {.layout = forms.layout, .arranged = passes::Arranged::as_in_files};
  std::vector<Entry> entries = make_entries(request.graphs, forms);
  if (may_pack) pack_weights(entries);
  return entries;
}

/// Whether the kernel, or what takes its place, would use the instructions of any `Dots`.
bool gains_from_dots(const KernelSource& source) {
  const passes::Kernel& kernel = source.kernel;
  const passes::ValueId dot = passes::find_dot(kernel);
  return passes::multiplies_bytes(kernel) || passes::multiplies_pairs(kernel) ||
         (dot != passes::none && passes::source_of(kernel, kernel[dot].operands[0]).dtype == bf16);
}

class LibraryWriter {
 public:
  explicit LibraryWriter(const LibraryRequest& request)
      : request_(request),
        platform_(request.platform),
        entries_(entries_for(request)),
        library_{.name = request.name,
                 .platform = platform_,
                 .embeds_weights = request.weights.empty(),
                 .stored = lay_out_stored_tensors(entries_)} {}

  LibrarySizes write() {
    const StoredTensors& stored = library_.stored;
    if (library_.embeds_weights && stored.weights.size() > most_embedded_bytes) {
      fail("{} bytes of weights are too many to embed; keep them in a file", stored.weights.size());
    }
    write_programs();
    const Pieces archive = make_archive(make_objects(library_, sources_), platform_.system);
    Pieces header;
    header.add(make_header(library_, entries_));
    write_files(header, archive);
    return {library_.arena_bytes, stored.state_bytes, stored.weights.size()};
  }

 private:
  void write_programs() {
    for (const Entry& entry : entries_) add_entry(entry);
    library_.functions.push_back(
        {.name = "state_init", .programs = {state_init_program(library_)}});
    library_.functions.push_back({.name = "bad_index", .programs = {bad_index_program(library_)}});
    library_.mark_state_lost = lost_state_program();
    if (platform_.is_gpu()) library_.check_weights = weights_program(library_);
  }

  void add_entry(const Entry& entry) {
    Function function{.name = entry.name, .sizes = static_cast<int>(entry.symbols.size())};
    const int first_index_status = index_statuses(library_, entry);
    std::vector<Dim> arenas;
    for (const Architecture architecture : platform_.architectures) {
      schedulers::DeviceDescription device{.architecture = architecture,
                                           .workers = platform_.workers,
                                           .allocates = false,
                                           .bf16_products = bf16_products_for(request_)};
      if (platform_.is_cuda()) device.shared_bytes = schedulers::cuda_shared_bytes;
      // A library is planned for no GPU in particular.
      const Workers match = device.is_gpu() ? Workers::any : Workers::same;
      const auto plan_with = [&](Dots dots) {
        device.dots = dots;
        return build_plan(entry.graph, device, {.winners = stored_winners(device, match)});
      };
      const auto write = [&](const BuiltPlan& built) {
        EntryProgram written =
            entry_program(library_, entry, built.plan, add_kernels(built), first_index_status);
        arenas.push_back(written.arena_bytes);
        return std::move(written.program);
      };
      const BuiltPlan plain = plan_with(Dots::none);
      function.programs.push_back(write(plain));
      if (std::ranges::none_of(plain.sources, gains_from_dots)) continue;
      for (const Dots dots : schedulers::all_dots) {
        // Only on Linux does the runtime ask for tiles.
        if (architecture_with(dots) == architecture &&
            (dots != Dots::amx || platform_.system == System::gnu_linux))
          function.with_dots.emplace(dots, write(plan_with(dots)));
      }
    }
    library_.functions.push_back({.name = arena_function_of(entry.name),
                                  .takes_context = false,
                                  .sizes = function.sizes,
                                  .programs = {arena_bytes_program(library_, entry, arenas)}});
    library_.functions.push_back(std::move(function));
  }

  /// The number that each of the plan's kernels has in the library.
  std::vector<int> add_kernels(const BuiltPlan& built) {
    std::vector<int> numbers;
    for (KernelSource variant : built.sources) {
      const Hash hash = hash_of(variant);
      const auto [found, is_new] = kernel_numbers_.try_emplace(hash, sources_.size());
      numbers.push_back(found->second);
      if (!is_new) continue;
      KernelSource& source = sources_.emplace_back(std::move(variant));
      source.system = platform_.system;
      // Each GPU kernel is a module of its own, so it can be the one that a process caches.
      if (!platform_.is_gpu())
        source.symbol = text("{}_internal_{}", library_.name, to_string(hash));
      library_.kernels.push_back({source.symbol});
    }
    return numbers;
  }

  void write_files(const Pieces& header, const Pieces& archive) const {
    const std::filesystem::path folder = request_.header.parent_path();
    std::error_code error;
    if (!folder.empty() && !std::filesystem::create_directories(folder, error) && error) {
      fail("cannot make the folder '{}': {}", folder.string(), error.message());
    }
    std::list<ir::AtomicFile> files;
    const auto write = [&](const std::filesystem::path& path, const Pieces& contents) {
      ir::AtomicFile& file = files.emplace_back(path);
      contents.for_each([&](std::string_view bytes) { file.write(bytes); });
    };
    if (!library_.embeds_weights) write(request_.weights, library_.stored.weights);
    write(request_.archive, archive);
    write(request_.header, header);
    // A full disk may show only now, and must do so before any file is replaced.
    for (ir::AtomicFile& file : files) file.flush();
    for (ir::AtomicFile& file : files) file.commit();
  }

  const LibraryRequest& request_;
  const Platform& platform_;
  std::vector<Entry> entries_;
  LibraryParts library_;
  std::vector<KernelSource> sources_;
  std::unordered_map<Hash, int> kernel_numbers_;
};

}  // namespace

LibrarySizes write_library(const LibraryRequest& request) {
  check_names(request);
  request.platform.check();
  const DefaultFloatMode float_mode;
  return LibraryWriter(request).write();
}

}  // namespace sinter::targets::aot
