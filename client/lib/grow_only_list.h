#pragma once

#include <atomic>
#include <utility>

namespace kiln::client {

// A list that any number of threads read and add to without a lock. Elements never move or leave.
template <typename Element>
class GrowOnlyList {
 public:
  GrowOnlyList() = default;
  GrowOnlyList(const GrowOnlyList&) = delete;
  GrowOnlyList& operator=(const GrowOnlyList&) = delete;
  ~GrowOnlyList() {
    for (Node* node = head_.load(); node != nullptr;) delete std::exchange(node, node->next);
  }

  // The newest element that `matches`, or null.
  template <typename Predicate>
  Element* Find(Predicate matches) const {
    return FindFrom(head_.load(std::memory_order_acquire), matches);
  }

  // Adds an element made from `arguments`, unless one that `matches` is there or gets there first.
  template <typename Predicate, typename... Arguments>
  Element& FindOrAdd(Predicate matches, Arguments&&... arguments) {
    auto* node = new Node{Element{std::forward<Arguments>(arguments)...}, head_.load()};
    do {
      if (Element* found = FindFrom(node->next, matches)) {
        delete node;
        return *found;
      }
    } while (!head_.compare_exchange_weak(node->next, node));
    return node->element;
  }

  template <typename Visitor>
  void ForEach(Visitor visit) const {
    for (Node* node = head_.load(); node != nullptr; node = node->next) visit(node->element);
  }

 private:
  struct Node {
    Element element;
    Node* next;
  };

  template <typename Predicate>
  static Element* FindFrom(Node* node, Predicate matches) {
    while (node != nullptr && !matches(node->element)) node = node->next;
    return node != nullptr ? &node->element : nullptr;
  }

  std::atomic<Node*> head_ = nullptr;
};

}  // namespace kiln::client
