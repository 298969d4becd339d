#pragma once

#include <algorithm>
#include <cstdint>
#include <list>
#include <map>
#include <optional>
#include <utility>

#include "absl/functional/function_ref.h"
#include "daemon/build/caller.h"

namespace kiln::daemon {

// Users take turns, and within a user's turns so do its processes. So the wait of one does not grow
// with the backlog of another. It is not thread-safe.
template <typename Item>
class FairQueue {
 public:
  // In its process's backlog, the item stands as if it had come `head_start` items earlier. So only
  // so many can overtake another, and none starves.
  void Push(Account account, int head_start, Item item) {
    Process& process = FindOrAppend(FindOrAppend(users_, account.uid).processes, account.process);
    process.items.emplace(process.arrivals++ - head_start, std::move(item));
  }

  // A user that `may_go` turns down keeps its place.
  std::optional<Item> Pop(absl::FunctionRef<bool(uint32_t uid)> may_go) {
    const auto user = std::ranges::find_if(users_, may_go, &User::id);
    if (user == users_.end()) return std::nullopt;
    const auto process = user->processes.begin();
    Item item = std::move(process->items.extract(process->items.begin()).mapped());
    EndTurn(user->processes, process, process->items.empty());
    EndTurn(users_, user, user->processes.empty());
    return item;
  }

 private:
  struct Process {
    int64_t id;
    int64_t arrivals = 0;
    std::multimap<int64_t, Item> items;
  };
  struct User {
    uint32_t id;
    std::list<Process> processes;
  };

  template <typename Party>
  static Party& FindOrAppend(std::list<Party>& turns, decltype(Party::id) id) {
    const auto found = std::ranges::find(turns, id, &Party::id);
    return found != turns.end() ? *found : turns.emplace_back(Party{.id = id});
  }

  template <typename Party>
  static void EndTurn(std::list<Party>& turns, typename std::list<Party>::iterator party,
                      bool done) {
    if (done) {
      turns.erase(party);
    } else {
      turns.splice(turns.end(), turns, party);
    }
  }

  std::list<User> users_;  // These have a backlog, and the first goes next.
};

}  // namespace kiln::daemon
