#pragma once

#include <cstddef>
#include <list>
#include <mutex>
#include <optional>
#include <string>
#include <unordered_map>
#include <utility>

namespace kiln {

// This is a thread-safe map that forgets the least recently used values beyond a total weight.
template <typename Value>
class LruCache {
 public:
  explicit LruCache(size_t capacity) : capacity_(capacity) {}

  std::optional<Value> Find(const std::string& key) {
    const std::lock_guard lock(mutex_);
    const auto found = index_.find(key);
    if (found == index_.end()) return std::nullopt;
    items_.splice(items_.begin(), items_, found->second);
    return found->second->value;
  }

  void Insert(const std::string& key, Value value, size_t weight) {
    const std::lock_guard lock(mutex_);
    if (const auto old = index_.find(key); old != index_.end()) Erase(old->second);
    if (weight > capacity_) return;
    items_.push_front({key, std::move(value), weight});
    index_[key] = items_.begin();
    weight_ += weight;
    while (weight_ > capacity_) Erase(std::prev(items_.end()));
  }

 private:
  struct Item {
    std::string key;
    Value value;
    size_t weight;
  };
  using Position = typename std::list<Item>::iterator;

  void Erase(Position item) {
    weight_ -= item->weight;
    index_.erase(item->key);
    items_.erase(item);
  }

  const size_t capacity_;
  std::mutex mutex_;       // Guards the members below.
  std::list<Item> items_;  // The most recent is first.
  std::unordered_map<std::string, Position> index_;
  size_t weight_ = 0;
};

}  // namespace kiln
