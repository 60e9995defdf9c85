#include "file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <cstring>

namespace abicheck {
namespace {

std::atomic<uint64_t> last_serial{0};

int open_unchanged(const File& file) {
  const int descriptor = open(file.path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
  require(descriptor >= 0);
  struct stat status;
  if (fstat(descriptor, &status) != 0 || !S_ISREG(status.st_mode) ||
      static_cast<uint64_t>(status.st_size) != file.size) {
    close(descriptor);
    throw Declined{};
  }
  return descriptor;
}

}  // namespace

// The kind of file is checked before it is opened, because merely opening a device can act on it.
File::File(std::string name) : path(std::move(name)), serial(++last_serial) {
  struct stat status;
  require(path.find('\0') == std::string::npos && stat(path.c_str(), &status) == 0 &&
          S_ISREG(status.st_mode));
  size = static_cast<uint64_t>(status.st_size);
  identity = {status.st_dev, status.st_ino, size, status.st_mtim.tv_sec, status.st_mtim.tv_nsec};
}

Reader::~Reader() {
  if (descriptor_ >= 0) close(descriptor_);
}

std::string_view Reader::piece(uint64_t offset) {
  require(offset < file_.size);
  const uint64_t block = offset >> cache_.block_bits_, start = block << cache_.block_bits_;
  const uint64_t capacity = uint64_t{1} << cache_.block_bits_;
  const uint64_t size = std::min(capacity, file_.size - start);

  const uint64_t spread = (file_.serial * 0x9e3779b97f4a7c15 >> 32) + block;
  const auto set = &cache_.slots_[spread * Cache::kWays & (cache_.slots_.size() - 1)];
  auto slot = std::find_if(set, set + Cache::kWays, [&](const Cache::Slot& candidate) {
    return candidate.block == block && candidate.file == file_.serial;
  });
  if (slot == set + Cache::kWays) {
    slot = std::min_element(set, set + Cache::kWays,
                            [](const auto& a, const auto& b) { return a.last_use < b.last_use; });
    if (!slot->data) slot->data.reset(new char[capacity]);
    slot->file = 0;  // A read that fails must leave the slot empty.
    copy_uncached({start, size}, slot->data.get());
    slot->file = file_.serial;
    slot->block = block;
  }
  slot->last_use = ++cache_.clock_;
  return {slot->data.get() + (offset - start), size - (offset - start)};
}

void Reader::copy(Range range, void* out) {
  require(file_.holds(range.offset, range.size));
  if (range.size >> cache_.block_bits_) return copy_uncached(range, out);
  for (uint64_t done = 0; done < range.size;) {
    done += piece(range.offset + done).copy(static_cast<char*>(out) + done, range.size - done);
  }
}

void Reader::copy_uncached(Range range, void* out) {
  require(file_.holds(range.offset, range.size));
  if (descriptor_ < 0) descriptor_ = open_unchanged(file_);
  for (uint64_t done = 0; done < range.size;) {
    const ssize_t count = pread(descriptor_, static_cast<char*>(out) + done, range.size - done,
                                static_cast<off_t>(range.offset + done));
    if (count < 0 && errno == EINTR) continue;
    require(count > 0);
    done += static_cast<uint64_t>(count);
  }
}

std::string_view Reader::borrow(Range range) {
  require(file_.holds(range.offset, range.size));
  auto& buffer = cache_.scratch_;
  if (buffer.size() < range.size) buffer.resize(range.size);
  copy(range, buffer.data());
  return {buffer.data(), range.size};
}

}  // namespace abicheck
