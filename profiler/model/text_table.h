#pragma once

#include <absl/container/flat_hash_set.h>

#include <cstdint>
#include <deque>
#include <memory>
#include <memory_resource>
#include <optional>
#include <string_view>

namespace gyre::model {

// An Interner for text, of which a profile can have millions. It keeps one copy of each text, which never
// moves, with a null after it.
class TextTable {
 public:
  uint32_t intern(std::string_view text);
  std::optional<uint32_t> find(std::string_view text) const { return find(wanted(text)); }

  std::string_view operator[](uint32_t index) const { return texts_[index]; }
  const std::deque<std::string_view>& values() const { return texts_; }
  uint32_t size() const { return texts_.size(); }

  size_t bytes() const {
    return text_bytes_ + texts_.size() * sizeof(std::string_view) + index_.capacity() * (sizeof(Slot) + 1);
  }

  // Keeps the texts. From now on one may be added a second time.
  void freeze() { index_ = {}; }

 private:
  // A slot keeps its hash, so the index grows without reading any text.
  struct Slot {
    uint32_t hash;
    uint32_t index;
  };
  struct Wanted {
    uint32_t hash;
    std::string_view text;
    const TextTable* table;
  };
  struct Hash {
    using is_transparent = void;
    size_t operator()(const auto& key) const { return key.hash; }
  };
  struct Equal {
    using is_transparent = void;
    bool operator()(Slot one, Slot other) const { return one.index == other.index; }
    bool operator()(Slot slot, const Wanted& wanted) const {
      return slot.hash == wanted.hash && (*wanted.table)[slot.index] == wanted.text;
    }
  };

  Wanted wanted(std::string_view text) const;
  std::optional<uint32_t> find(const Wanted& wanted) const;

  std::unique_ptr<std::pmr::monotonic_buffer_resource> arena_ =
      std::make_unique<std::pmr::monotonic_buffer_resource>();
  size_t text_bytes_ = 0;
  std::deque<std::string_view> texts_;
  absl::flat_hash_set<Slot, Hash, Equal> index_;
};

}  // namespace gyre::model
