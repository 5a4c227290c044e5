#include "targets/vulkan/gpu.h"

#include <cstring>

namespace sinter::targets::vulkan {
namespace {

constexpr std::size_t tensor_chunk_bytes = 64 << 20;
/// Large transfers go in pieces, two at a time, so that staging stays small and the host's copy
/// overlaps the device's.
constexpr std::size_t piece_bytes = 8 << 20;
constexpr std::size_t staging_chunk_bytes = 4 * piece_bytes;

/// A base class, so that the block exists before the `Storage` that points into it.
struct BlockOwner {
  BlockOwner(Gpu& gpu, ir::MemoryAccount& account, std::size_t bytes) : charge(account, bytes) {
    if (!gpu.tensors.has_room_for(bytes)) account.make_room();
    block = gpu.tensors.try_take(bytes);
    if (!block) {
      gpu.release();
      block = gpu.tensors.take(bytes);
    }
    charge.confirm();
  }

  ir::MemoryCharge charge;
  MemoryPool::BlockPtr block;
};

class GpuStorage final : private BlockOwner, public CheckedStorage {
 public:
  GpuStorage(Gpu& gpu, ir::MemoryAccount& account, std::size_t bytes)
      : BlockOwner(gpu, account, bytes),
        CheckedStorage(gpu.context.device, block->location(), bytes) {}
};

}  // namespace

Gpu::Gpu(const Hardware& hardware, Device device)
    : context(hardware, device),
      tensors(context, MemoryPool::Kind::device, tensor_chunk_bytes),
      staging(context, MemoryPool::Kind::host, staging_chunk_bytes),
      queue(context, tensors),
      account_(ir::memory_account(device)) {
  wait_at_exit([this] { queue.wait_for_all(); });
  account_.attach(*this);
}

void Gpu::release() {
  tensors.release([&] { queue.wait_for_all(); });
}

ir::StoragePtr Gpu::allocate(std::size_t bytes) {
  return std::make_shared<GpuStorage>(*this, account_, bytes);
}

ir::StoragePtr Gpu::duplicate(const ir::Storage& storage, std::size_t bytes) {
  ir::StoragePtr copy = allocate(bytes);
  if (bytes == 0) return copy;
  Batch batch(context);
  const auto submit = [&] { queue.submit(batch); };
  add_copy(batch, address_of(storage), address_of(*copy), bytes, submit);
  submit();
  return copy;
}

void Gpu::add_copy(Batch& batch, std::uint64_t source, std::uint64_t destination,
                   std::uint64_t bytes, const std::function<void()>& submit) const {
  const auto add_piece = [&](std::uint64_t first, std::uint64_t count) {
    batch.touch(source + first, count, false);
    batch.touch(destination + first, count, true);
    batch.add_copy(tensors.region_of(source + first), tensors.region_of(destination + first),
                   count);
  };
  batch.add_in_pieces(static_cast<std::int64_t>(bytes), schedulers::copy_grain,
                      /*can_be_split=*/true, add_piece, submit);
}

void Gpu::add_download(Batch& batch, std::uint64_t source, const MemoryPool::BlockPtr& staged,
                       std::uint64_t bytes) const {
  batch.touch(source, bytes, false);
  batch.add_copy(tensors.region_of(source), staged->region(), bytes);
  batch.keep(staged);
}

void Gpu::upload(std::span<const std::byte> bytes, std::uint64_t destination) {
  Batch batch(context);
  std::uint64_t earlier = 0;
  for (std::size_t done = 0; done < bytes.size(); done += piece_bytes) {
    const std::size_t size = std::min(piece_bytes, bytes.size() - done);
    const MemoryPool::BlockPtr staged = staging.take(size);
    std::memcpy(staged->mapped(), bytes.data() + done, size);
    batch.add_copy(staged->region(), tensors.region_of(destination + done), size);
    batch.keep(staged);
    queue.wait(std::exchange(earlier, queue.submit(batch).ticket));
  }
}

void Gpu::download(std::uint64_t source, std::span<std::byte> bytes) {
  struct Piece {
    MemoryPool::BlockPtr staged;
    std::span<std::byte> place;
    std::uint64_t ticket = 0;
  };
  const auto receive = [&](const Piece& piece) {
    if (!piece.staged) return;
    queue.wait(piece.ticket);
    std::memcpy(piece.place.data(), piece.staged->mapped(), piece.place.size());
  };
  Batch batch(context);
  Piece earlier;
  for (std::size_t done = 0; done < bytes.size(); done += piece_bytes) {
    const std::size_t size = std::min(piece_bytes, bytes.size() - done);
    Piece piece{staging.take(size), bytes.subspan(done, size)};
    add_download(batch, source + done, piece.staged, size);
    piece.ticket = queue.submit(batch).ticket;
    receive(std::exchange(earlier, std::move(piece)));
  }
  receive(earlier);
}

}  // namespace sinter::targets::vulkan
