#include "folder.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <memory>

#include "file.h"

namespace abicheck {
namespace {

constexpr size_t kListingBytes = 1 << 15;
// ext4 gives its last entry this position, which spares the call that would find nothing more.
constexpr int64_t kLastPosition = INT64_MAX;

// What getdents64 writes. The name follows `kind`, and the next entry starts after `size` bytes.
struct FolderEntry {
  uint64_t inode;
  int64_t position;
  uint16_t size;
  unsigned char kind;
};
constexpr size_t kNameOffset = offsetof(FolderEntry, kind) + 1;

struct OpenFolder {
  explicit OpenFolder(const std::string& path)
      : descriptor(open(path.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC | O_NONBLOCK)) {
    require(descriptor >= 0);
  }
  OpenFolder(const OpenFolder&) = delete;
  OpenFolder& operator=(const OpenFolder&) = delete;
  ~OpenFolder() { close(descriptor); }

  const int descriptor;
};

bool ends_with_any(std::string_view name, const Names& endings) {
  return std::any_of(endings.begin(), endings.end(), [&](const std::string& ending) {
    return name.size() >= ending.size() && name.substr(name.size() - ending.size()) == ending;
  });
}

void add_entry(std::string_view name, unsigned char kind, const Names& dull, Listing& listing) {
  if (name == "." || name == "..") return;
  require(kind != DT_UNKNOWN);
  auto& [folders, links, others] = listing;
  if (kind == DT_DIR) {
    folders.emplace_back(name);
  } else if (kind == DT_LNK) {
    links.emplace_back(name);
  } else if (!ends_with_any(name, dull)) {
    others.emplace_back(name);
  }
}

}  // namespace

Listing list_folder(const std::string& path, const Names& dull) {
  require(path.find('\0') == std::string::npos);
  const OpenFolder folder(path);
  const std::unique_ptr<char[]> buffer(new char[kListingBytes]);
  Listing listing;
  for (int64_t position = 0; position != kLastPosition;) {
    const long size = syscall(SYS_getdents64, folder.descriptor, buffer.get(), kListingBytes);
    require(size >= 0);
    if (size == 0) break;
    for (long at = 0; at < size;) {
      FolderEntry entry;
      std::memcpy(&entry, buffer.get() + at, sizeof(entry));
      add_entry(buffer.get() + at + kNameOffset, entry.kind, dull, listing);
      position = entry.position;
      at += entry.size;
    }
  }
  return listing;
}

}  // namespace abicheck
