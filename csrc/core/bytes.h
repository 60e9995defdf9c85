// Bounds-checked access to the records and strings of an untrusted file.
#pragma once

#include <cstring>
#include <string>
#include <string_view>

#include "file.h"
#include "limits.h"

namespace abicheck {

// An offset that lies outside every file, so that the first read there declines.
constexpr uint64_t kOutside = ~uint64_t{0};

// The bytes of a file from some offset to its end.
class Bytes {
 public:
  explicit Bytes(Reader& reader, uint64_t start = 0) : reader_(&reader), start_(start) {}

  uint64_t start() const { return start_; }

  bool holds(uint64_t offset, uint64_t size) const {
    return reader_->file().holds(start_, offset) && reader_->file().holds(start_ + offset, size);
  }

  Bytes from(uint64_t offset) const {
    return Bytes(*reader_, holds(offset, 0) ? start_ + offset : kOutside);
  }

  std::string range(uint64_t offset, uint64_t size) const {
    require(holds(offset, size));
    std::string text(size, '\0');
    reader_->copy({start_ + offset, size}, text.data());
    return text;
  }

  // Element `index` of an array of T. Copied, as nothing in a file need be aligned.
  template <typename T>
  T at(uint64_t index = 0) const {
    require(index < kOutside / sizeof(T));
    const uint64_t offset = from(index * sizeof(T)).start_;
    T value;
    if (const auto piece = reader_->piece(offset); piece.size() >= sizeof(T)) {
      std::memcpy(&value, piece.data(), sizeof(T));
    } else {
      reader_->copy({offset, sizeof(T)}, &value);
    }
    return value;
  }

  // Adds the NUL-terminated string at `offset` to `out`, and returns its length.
  uint64_t append_string(uint64_t offset, std::string& out) const {
    const uint64_t first = from(offset).start_;
    for (uint64_t size = 0;;) {
      const auto piece = reader_->piece(first + size);
      const auto part = piece.substr(0, piece.find('\0'));
      size += part.size();
      require(size <= limits::kNameBytes);
      out += part;
      if (part.size() < piece.size()) return size;
    }
  }

  std::string string(uint64_t offset) const {
    std::string text;
    append_string(offset, text);
    return text;
  }

  // Reads no further than the comparison takes.
  bool has_string(uint64_t offset, std::string_view text) const {
    require(holds(offset, 1));
    if (!holds(offset, text.size() + 1)) return false;
    for (uint64_t at = start_ + offset;;) {
      const auto piece = reader_->piece(at);
      if (piece.size() > text.size()) {
        return piece[text.size()] == '\0' && piece.substr(0, text.size()) == text;
      }
      if (text.substr(0, piece.size()) != piece) return false;
      text.remove_prefix(piece.size());
      at += piece.size();
    }
  }

 private:
  Reader* reader_;
  uint64_t start_;
};

// Entries of a string table, up to a total: many records can share one huge name.
class Strings {
 public:
  explicit Strings(Bytes table) : table_(table) {}

  std::string operator[](uint64_t offset) {
    auto text = table_.string(offset);
    charge(text.size());
    return text;
  }

  void charge(uint64_t size) {
    total_ += size;
    require(total_ <= limits::kStringBytes);
  }

 private:
  Bytes table_;
  uint64_t total_ = 0;
};

}  // namespace abicheck
