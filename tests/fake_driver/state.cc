#include "tests/fake_driver/state.h"

#include <pthread.h>

namespace kiln::fake {
namespace {

std::mutex driver_mutex;

[[gnu::constructor]] void KeepLockAcrossFork() {
  const auto unlock = [] { driver_mutex.unlock(); };
  pthread_atfork([] { driver_mutex.lock(); }, unlock, unlock);
}

}  // namespace

Locked::Locked() : lock_(driver_mutex) {}

State* Locked::operator->() const {
  static auto* const state = new State;
  return state;
}

extern "C" {

void FakeDriverCounts(FakeCounts* counts) {
  const Locked state;
  *counts = state->counts;
}

void FakeDriverLastLaunch(FakeLaunch* launch) {
  const Locked state;
  *launch = state->last_launch;
}

void FakeDriverPlace(const void* address, int device) {
  const Locked state;
  state->placed_address = address;
  state->placed_device = device;
}

void FakeDriverFailNextLoad(int result) {
  Locked()->next_load_result = static_cast<CUresult>(result);
}

}  // extern "C"
}  // namespace kiln::fake
