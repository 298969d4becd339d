#pragma once

#include <array>
#include <cstdint>
#include <deque>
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
  void Push(Priority priority, int64_t client, Item item) {
    Level& level = levels_[static_cast<size_t>(priority)];
    std::deque<Item>& backlog = level.backlogs[client];
    if (backlog.empty()) level.turns.push_back(client);
    backlog.push_back(std::move(item));
  }

  std::optional<Item> Pop() {
    for (Level& level : levels_) {
      if (level.turns.empty()) continue;
      const int64_t client = level.turns.front();
      level.turns.pop_front();
      std::deque<Item>& backlog = level.backlogs[client];
      Item item = std::move(backlog.front());
      backlog.pop_front();
      if (backlog.empty()) {
        level.backlogs.erase(client);
      } else {
        level.turns.push_back(client);
      }
      return item;
    }
    return std::nullopt;
  }

 private:
  struct Level {
    std::deque<int64_t> turns;  // The clients with a backlog.
    std::unordered_map<int64_t, std::deque<Item>> backlogs;
  };
  std::array<Level, 2> levels_;
};

}  // namespace kiln::daemon
