#pragma once

#include <array>
#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <unordered_map>
#include <utility>

namespace kiln::daemon {

enum class Priority { kLive, kPrewarm };

// Hands out all live items before any prewarming. Within a priority, clients take turns, so the
// wait of one does not grow with the backlog of another. Not thread-safe.
template <typename Item>
class FairQueue {
 public:
  // In its client's backlog, the item stands as if it had come `head_start` items earlier. So only
  // so many can overtake another, and none starves.
  void Push(Priority priority, int64_t client, int head_start, Item item) {
    Level& level = levels_[static_cast<size_t>(priority)];
    Backlog& backlog = level.backlogs[client];
    if (backlog.items.empty()) level.turns.push_back(client);
    backlog.items.emplace(backlog.arrivals++ - head_start, std::move(item));
  }

  std::optional<Item> Pop() {
    for (Level& level : levels_) {
      if (level.turns.empty()) continue;
      const int64_t client = level.turns.front();
      level.turns.pop_front();
      std::multimap<int64_t, Item>& items = level.backlogs[client].items;
      Item item = std::move(items.extract(items.begin()).mapped());
      if (items.empty()) {
        level.backlogs.erase(client);
      } else {
        level.turns.push_back(client);
      }
      return item;
    }
    return std::nullopt;
  }

 private:
  struct Backlog {
    int64_t arrivals = 0;
    std::multimap<int64_t, Item> items;
  };
  struct Level {
    std::deque<int64_t> turns;  // The clients with a backlog.
    std::unordered_map<int64_t, Backlog> backlogs;
  };
  std::array<Level, 2> levels_;
};

}  // namespace kiln::daemon
