#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

/// What a client and a server say to each other, as protocol buffers. docs/remote.md has the rules.
namespace sinter::targets::remote {

/// Rises with any change here, or to the format of graphs.
inline constexpr std::string_view protocol_version = "1";
/// Tensors up to this size travel within their message. Larger ones follow it as bare pieces.
inline constexpr std::size_t piece_bytes = std::size_t{256} << 10;
/// For each client.
inline constexpr std::size_t most_graphs = 4096;
inline constexpr std::size_t most_tensors = std::size_t{1} << 20;

struct Message {
  /// The server begins with an answer: its device as `text`, and its `WeightForms` as `sizes`.
  enum class Kind : std::uint8_t {
    none,          ///< It only releases tensors.
    answer,        ///< From the server: `text` or `sizes`, as was asked.
    failure,       ///< From the server, in place of an answer: `text`.
    upload,        ///< The tensor `subject` is `bytes` long.
    download,      ///< Its first `bytes`.
    define,        ///< The graph `subject` is `text`, from now on.
    run,           ///< The graph `subject`, with `sizes` for its symbols. It has no answer.
    run_and_tell,  ///< The same, answered with the `sizes` of the outputs in bytes.
    profile,       ///< The same again, with the profile as `text`.
    wait,          ///< Answered once `inputs` are computed, or everything if there are none.
    last = wait,
  };

  Kind kind = Kind::none;
  std::uint64_t subject = 0;
  std::uint64_t bytes = 0;
  std::string text = {};
  /// Tensors, or the bits of scalars. State that is also among `outputs` is updated in place.
  std::vector<std::uint64_t> inputs = {};
  std::vector<std::uint64_t> outputs = {};
  std::vector<std::uint64_t> sizes = {};
  /// Tensors that the client has let go of before this message.
  std::vector<std::uint64_t> released = {};
};

std::string encode(const Message& message);
/// Throws for one that is cut off, or that this version would not write.
Message decode(std::string_view bytes);

}  // namespace sinter::targets::remote
