#include "platform/memory.h"

#include <algorithm>
#include <bit>
#include <mutex>
#include <vector>

#include "platform/limits.h"
#include "platform/system.h"

namespace rnnfast {
namespace {

constexpr std::size_t kMaxIdleBytes = std::size_t{1} << 30;
#ifdef RNNFAST_SANITIZE
// Sanitized builds use exact sizes and never reuse a block, so that AddressSanitizer sees every
// overrun.
constexpr std::size_t kMaxIdleBlocks = 0;
#else
constexpr std::size_t kMaxIdleBlocks = 256;
#endif

// Rounds a size up to one of four classes for each power of two, or eight for a result, so that
// calls of similar shapes share blocks. From 512 KiB up, working memory is whole huge pages,
// because physically contiguous memory fills the L2 cache without conflict misses.
std::size_t size_class(std::size_t bytes, Use use) {
  if (kMaxIdleBlocks == 0) return bytes;
  const std::size_t least = use == Use::kWork && bytes >= kHugePage / 4 ? kHugePage : kLineBytes;
  const std::size_t unit = std::max(std::bit_floor(bytes) / (use == Use::kWork ? 4 : 8), least);
  return (bytes + unit - 1) / unit * unit;
}

// Large blocks are mapped, because malloc might keep their pages after the pool has freed them.
bool is_mapped(std::size_t bytes) { return kMaxIdleBlocks > 0 && bytes >= kHugePage; }

void* allocate_from_system(std::size_t bytes) {
  return is_mapped(bytes) ? map_pages(bytes) : allocate_aligned(bytes);
}

class Pool {
 public:
  // The pool is never destroyed, because arrays may return their memory while the process exits.
  static Pool& instance() {
    static Pool* const pool = new Pool();
    return *pool;
  }

  void* acquire(std::size_t bytes) {
    const std::scoped_lock lock(mutex_);
    // The system might overcommit such a request, and then kill the process when it is used.
    if (bytes > limit_ - live_) throw std::bad_alloc();
    void* data = nullptr;
    // NOLINTNEXTLINE(modernize-use-ranges): Clang before 16 cannot compile views::reverse
    if (const auto found = std::find_if(idle_.rbegin(), idle_.rend(),
                                        [&](const Block& block) { return block.bytes == bytes; });
        found != idle_.rend()) {
      data = found->data;
      idle_bytes_ -= bytes;
      idle_.erase(std::next(found).base());
    } else {
      shrink(kMaxIdleBlocks, limit_ - live_ - bytes);
      data = allocate_from_system(bytes);
      if (data == nullptr) {
        shrink(0, 0);
        data = allocate_from_system(bytes);
      }
      if (data == nullptr) throw std::bad_alloc();
    }
    live_ += bytes;
    peak_ = std::max(peak_, live_);
    return data;
  }

  void release(void* data, std::size_t bytes) {
    const std::scoped_lock lock(mutex_);
    live_ -= bytes;
    idle_.push_back({data, bytes});
    idle_bytes_ += bytes;
    shrink(kMaxIdleBlocks, std::min(2 * peak_, kMaxIdleBytes));
  }

  void release_idle() {
    const std::scoped_lock lock(mutex_);
    shrink(0, 0);
  }

 private:
  struct Block {
    void* data;
    std::size_t bytes;
  };

  Pool() {
    // Reserving here keeps `release`, which runs in destructors, from throwing.
    idle_.reserve(kMaxIdleBlocks + 1);
    const auto unlock = [] { instance().mutex_.unlock(); };
    at_fork([] { instance().mutex_.lock(); }, unlock, unlock);
  }

  // Frees the oldest idle blocks until the rest are within these limits.
  void shrink(std::size_t max_blocks, std::size_t max_bytes) {
    while (idle_.size() > max_blocks || idle_bytes_ > max_bytes) {
      const Block oldest = idle_.front();
      is_mapped(oldest.bytes) ? unmap_pages(oldest.data, oldest.bytes) : free_aligned(oldest.data);
      idle_bytes_ -= oldest.bytes;
      idle_.erase(idle_.begin());
    }
  }

  std::mutex mutex_;
  std::vector<Block> idle_;  // oldest first
  std::size_t idle_bytes_ = 0;
  std::size_t live_ = 0;
  std::size_t peak_ = 0;
  std::size_t limit_ = memory_limit_bytes();
};

}  // namespace

void ReturnToPool::operator()(void* data) const { Pool::instance().release(data, bytes); }

void release_idle_memory() { Pool::instance().release_idle(); }

Memory<void> allocate_bytes(std::size_t bytes, Use use) {
  if (bytes >> 56 != 0) throw std::bad_alloc();
  const std::size_t size = size_class(std::max<std::size_t>(bytes, 1), use);
  return {Pool::instance().acquire(size), ReturnToPool{size}};
}

}  // namespace rnnfast
