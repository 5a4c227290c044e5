#include <algorithm>
#include <cstddef>

#include "targets/aot/programs.h"

namespace sinter::targets::aot {
namespace {

constexpr int word_bytes = 8;
/// The first word of state that was lost: "LOST" twice.
constexpr std::int64_t lost_mark = 0x5453'4f4c'5453'4f4c;

Operand read_word(ProgramWriter& program, slot::LibrarySlot block, std::size_t offset) {
  return program.compute(
      Kind::read, {value_in(block, static_cast<std::int64_t>(offset)), constant(word_bytes)});
}

void require_word(ProgramWriter& program, int status, slot::LibrarySlot block, std::size_t offset,
                  std::uint64_t expected) {
  const auto value = static_cast<std::int64_t>(expected);
  program.require_within(status, read_word(program, block, offset), value, value);
}

void require_digest(ProgramWriter& program, int status, slot::LibrarySlot block, std::size_t offset,
                    const Hash& expected) {
  require_word(program, status, block, offset, expected.high);
  require_word(program, status, block, offset + word_bytes, expected.low);
}

/// From the memory that kernels use. On a GPU, it waits.
Operand fetch_word(ProgramWriter& program, const Operand& address) {
  return program.compute(Kind::download, {address, constant(word_bytes), {}, {}});
}

LibraryProgram finish(ProgramWriter& program, int arguments = 0) {
  return {program.finish(/*stops_after_prologue=*/false), arguments};
}

void upload(ProgramWriter& program, const Operand& destination, const Operand& host_source,
            const Operand& bytes) {
  program.add(Kind::call, {destination, host_source, bytes});
}

/// To the first words of the state.
void put_word(ProgramWriter& program, int number, std::uint64_t value) {
  const Operand spare = value_in(slot::spare_word);
  program.add(Kind::write, {spare, {value}});
  upload(program, value_in(slot::state, std::int64_t{number} * word_bytes), spare,
         constant(word_bytes));
}

void remember_state(ProgramWriter& program) {
  program.add(Kind::write, {value_in(slot::known_state), value_in(slot::state)});
}

void require_state_pointer(ProgramWriter& program, LibraryParts& library) {
  require_pointer(program, library, value_in(slot::state), library.alignment_of(f64),
                  "the context's state");
}

}  // namespace

void require_pointer(ProgramWriter& program, LibraryParts& library, const Operand& pointer,
                     std::int64_t alignment, const std::string& what) {
  // Not a comparison with 1: an address may have its top bit set.
  const Operand is_null = program.compute(Kind::choose, {pointer, constant(0), constant(1)});
  program.require_within(
      library.statuses.code_for(Failure::null_pointer, what + " is a null pointer"), is_null, 0, 0);
  if (alignment == 1) return;
  const int status = library.statuses.code_for(
      Failure::misaligned, text("{} is not aligned to {} bytes", what, alignment));
  program.add(Kind::require_aligned, {constant(status), pointer, constant(alignment)});
}

void require_arena(ProgramWriter& program, LibraryParts& library) {
  require_pointer(program, library, value_in(runtime::arena), library.arena_alignment(),
                  "the context's arena");
}

void require_weights(ProgramWriter& program, LibraryParts& library) {
  const WeightsHeader& header = library.stored.header;
  const Operand weights = value_in(slot::weights);
  const Operand given_bytes = value_in(slot::weights_bytes);
  if (library.embeds_weights) {
    program.add(Kind::choose, {weights, given_bytes, {header.bytes}}, slot::weights_bytes);
    program.add(Kind::choose, {weights, weights, value_in(slot::embedded_weights)}, slot::weights);
  }
  require_pointer(program, library, weights, word_bytes, "the context's weights");
  const auto status = [&](const std::string& message) {
    return library.statuses.code_for(Failure::bad_weights, message);
  };
  const int cut_off = status("the weights are cut off, or weights_bytes is not their size");
  program.require_within(cut_off, given_bytes, sizeof header, ProgramWriter::no_limit);
  require_word(program, status("the weights are not a file that Sinter wrote for a library"),
               slot::weights, offsetof(WeightsHeader, magic), header.magic);
  require_word(program, status(text("the weights are not in format version {}", header.version)),
               slot::weights, offsetof(WeightsHeader, version), header.version);
  require_digest(program, status("the weights are for another model: their tensors differ"),
                 slot::weights, offsetof(WeightsHeader, layout), header.layout);
  program.add(Kind::require_within,
              {constant(cut_off), read_word(program, slot::weights, offsetof(WeightsHeader, bytes)),
               constant(library.stored.shared_bytes), given_bytes});
}

void require_state(ProgramWriter& program, LibraryParts& library) {
  require_state_pointer(program, library);
  const int lost = library.statuses.code_for(
      Failure::bad_state,
      text("the state was lost when a call failed partway through updating it; call {}_state_init, "
           "or copy a whole block over it",
           library.name));
  const int not_set_up = library.statuses.code_for(
      Failure::bad_state, text("the state was not set up by {}_state_init", library.name));
  const auto require_marks = [&] {
    const Hash& layout = library.stored.state_layout;
    const Operand first = fetch_word(program, value_in(slot::state));
    const Operand unless_lost = program.sum(first, constant(-lost_mark));
    const Operand status =
        program.compute(Kind::choose, {unless_lost, constant(not_set_up), constant(lost)});
    program.add(Kind::require_within, {status, first, {layout.high}, {layout.high}});
    const Operand second = fetch_word(program, value_in(slot::state, word_bytes));
    program.add(Kind::require_within, {status, second, {layout.low}, {layout.low}});
  };
  if (!library.platform.is_gpu()) return require_marks();
  // Reading a GPU's memory makes a call wait, so a known block is trusted until some state is lost.
  const Operand known = read_word(program, slot::known_state, 0);
  const Operand trusted =
      program.compute(Kind::choose, {value_in(slot::has_lost_any_state), constant(0), known});
  program.when_different(trusted, value_in(slot::state), [&] {
    require_marks();
    remember_state(program);
  });
}

void take_sizes(ProgramWriter& program, LibraryParts& library, const Entry& entry) {
  for (std::uint32_t argument = slot::first_argument; const Dim& symbol : entry.symbols) {
    const int status = library.statuses.code_for(
        Failure::bad_size,
        text("{} is not from {} to {}", symbol, symbol.lower_bound(), symbol.upper_bound()));
    program.in_prologue([&] {
      program.require_within(status, value_in(argument), symbol.lower_bound(),
                             symbol.upper_bound());
    });
    program.bind(symbol, argument++);
  }
}

LibraryProgram arena_bytes_program(LibraryParts& library, const Entry& entry,
                                   const std::vector<Dim>& arenas) {
  const auto sizes = static_cast<int>(entry.symbols.size());
  ProgramWriter program(slot::first_argument + sizes + 1);
  take_sizes(program, library, entry);
  const Operand place = value_in(slot::first_argument + sizes);
  require_pointer(program, library, place, word_bytes, "the place for the bytes");
  Operand bytes = constant(library.arena_alignment());
  for (const Dim& each : arenas)
    bytes = program.compute(Kind::maximum, {bytes, program.number(each)});
  program.add(Kind::write, {place, bytes});
  return finish(program, sizes + 1);
}

LibraryProgram weights_program(LibraryParts& library) {
  ProgramWriter program(slot::first_argument);
  require_weights(program, library);
  return finish(program);
}

LibraryProgram lost_state_program() {
  ProgramWriter program(slot::first_argument);
  put_word(program, 0, lost_mark);
  // Reading it back waits for it, so that a call on any other stream finds it.
  fetch_word(program, value_in(slot::state));
  return finish(program);
}

LibraryProgram bad_index_program(LibraryParts& library) {
  ProgramWriter program(slot::first_argument + 2);
  const Operand index = value_in(slot::first_argument);
  const Operand extent = value_in(slot::first_argument + 1);
  require_arena(program, library);
  require_pointer(program, library, index, word_bytes, "the place for the index");
  require_pointer(program, library, extent, word_bytes, "the place for the extent");
  const auto reported = [&](std::int64_t member) {
    return fetch_word(program, report_member(member));
  };
  program.add(Kind::write, {index, reported(offsetof(Status::Report, index))});
  program.add(Kind::write, {extent, program.sum(reported(offsetof(Status::Report, extent_plus_one)),
                                                constant(-1))});
  library.arena_bytes = std::max<std::int64_t>(library.arena_bytes, sizeof(Status));
  return finish(program, 2);
}

LibraryProgram state_init_program(LibraryParts& library) {
  ProgramWriter program(slot::first_argument);
  const std::vector<StateTensor>& state = library.stored.state;
  if (state.empty()) return finish(program);
  require_state_pointer(program, library);
  require_weights(program, library);

  const int damaged = library.statuses.code_for(Failure::bad_weights, "the weights are damaged");
  std::vector<Operand> offsets;
  for (const StateTensor& tensor : state) {
    const Operand offset =
        read_word(program, slot::weights, sizeof(WeightsHeader) + offsets.size() * word_bytes);
    const Operand last = program.compute(
        Kind::choose,
        {offset, value_in(slot::weights_bytes, -tensor.type.bytes().value()), offset});
    program.add(Kind::require_within, {constant(damaged), offset, constant(0), last});
    offsets.push_back(offset);
  }
  program.add(Kind::move, {constant(1)}, runtime::has_written_state);
  program.add(Kind::copy,
              {value_in(slot::state), constant(0), constant(library.stored.state_bytes)});
  for (std::size_t i = 0; i < state.size(); ++i) {
    const Operand bytes = program.compute(
        Kind::choose, {offsets[i], program.number(state[i].type.bytes()), constant(0)});
    upload(program, value_in(slot::state, state[i].offset),
           program.sum(value_in(slot::weights), offsets[i]), bytes);
  }
  put_word(program, 0, library.stored.state_layout.high);
  put_word(program, 1, library.stored.state_layout.low);
  if (library.platform.is_gpu()) remember_state(program);
  return finish(program);
}

}  // namespace sinter::targets::aot
