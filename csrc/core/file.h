// Reading files in cached blocks.
//
// Nothing is mapped. A mapped file that shrinks kills its reader with SIGBUS, its pages count as
// the reader's memory, and on a network file system each fault fetches far more than was wanted.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <tuple>
#include <vector>

namespace abicheck {

// Thrown at anything odd. It carries no reason: the Python reader words all messages.
struct Declined {};

inline void require(bool condition) {
  if (!condition) throw Declined{};
}

struct Range {
  uint64_t offset = 0, size = 0;
};

// A regular file as it was when first seen. It holds no descriptor.
struct File {
  using Identity = std::tuple<uint64_t, uint64_t, uint64_t, int64_t, int64_t>;

  explicit File(std::string name);

  bool holds(uint64_t offset, uint64_t count) const {
    return offset <= size && count <= size - offset;
  }

  std::string path;
  uint64_t size;
  Identity identity;  // equal for all the paths that lead to one unchanged file
  uint64_t serial;    // counts from 1, and is never given out twice
};

constexpr unsigned kBlockBits = 15;  // A scan reads in blocks of 32 KiB.

// The blocks that were used last, of any number of files. One thread uses it at a time.
class Cache {
 public:
  // A block has 2 to the power of `block_bits` bytes. `sets` is a power of two.
  Cache(unsigned block_bits, size_t sets) : block_bits_(block_bits), slots_(sets * kWays) {}

 private:
  friend class Reader;
  static constexpr size_t kWays = 4;  // A block can lie in any slot of one set.

  struct Slot {
    uint64_t file = 0, block = 0, last_use = 0;
    std::unique_ptr<char[]> data;
  };

  unsigned block_bits_;
  uint64_t clock_ = 0;
  std::vector<Slot> slots_;
  std::string scratch_;
};

// Reads one file through a cache. The file is opened only if a block is missing, and is closed
// with the reader. Every method declines a range that is not wholly there.
class Reader {
 public:
  Reader(const File& file, Cache& cache) : file_(file), cache_(cache) {}
  Reader(const Reader&) = delete;
  Reader& operator=(const Reader&) = delete;
  ~Reader();

  const File& file() const { return file_; }

  // The bytes from `offset` to the end of its block, valid until the cache is next used.
  std::string_view piece(uint64_t offset);
  void copy(Range range, void* out);
  // Reads past the cache, for bytes that nobody will ask for again.
  void copy_uncached(Range range, void* out);
  // Part of a long table, in a buffer that is valid until the next call.
  std::string_view borrow(Range range);

 private:
  const File& file_;
  Cache& cache_;
  int descriptor_ = -1;
};

}  // namespace abicheck
