#include "client/python/native/clients.h"

#include <chrono>
#include <memory>
#include <string>

#include "client/autostart/autostart.h"

namespace kiln::python {
namespace {

constexpr char kClientCapsule[] = "kiln.Client";

struct ClientState {
  kiln_client* client = nullptr;
  autostart::Endpoint endpoint;
  std::chrono::milliseconds timeout{};
};

ClientState* StateOf(PyObject* capsule) {
  return static_cast<ClientState*>(PyCapsule_GetPointer(capsule, kClientCapsule));
}

const ClientState& CheckedStateOf(PyObject* capsule) {
  const ClientState* state = StateOf(capsule);
  if (state == nullptr) throw PythonError();
  return *state;
}

// libkiln calls this, without the GIL, whenever nothing listens at a private socket.
const char* StartDaemon(void* context) {
  const auto& state = *static_cast<const ClientState*>(context);
  thread_local std::string failure;
  failure = autostart::StartPrivateDaemon(state.endpoint, state.timeout);
  return failure.empty() ? nullptr : failure.c_str();
}

}  // namespace

Reference CreateClient(Arguments args) {
  kiln_client_options options{.struct_size = sizeof(options)};
  const char* socket = nullptr;
  const char* kilnd = nullptr;
  Unpack(args[0], "yzziiy", &socket, &options.compiler, &options.force_tile, &options.timeout_ms,
         &options.miss_policy, &kilnd);
  auto state =
      std::make_unique<ClientState>(ClientState{nullptr, autostart::ChooseEndpoint(socket, kilnd),
                                                std::chrono::milliseconds(options.timeout_ms)});
  options.socket = state->endpoint.socket.c_str();
  if (state->endpoint.is_private) {
    options.start_daemon = StartDaemon;
    options.start_daemon_context = state.get();
  }
  Check(kiln_client_create(&options, &state->client));
  return Own(PyCapsule_New(state.release(), kClientCapsule, nullptr));
}

Reference DestroyWhenUnused(Arguments args) {
  const auto destroy = [](PyObject* capsule) {
    const std::unique_ptr<ClientState> state(StateOf(capsule));
    kiln_client_destroy(state->client);
  };
  if (PyCapsule_SetDestructor(args[0], destroy) != 0) throw PythonError();
  return None();
}

Reference ClientStats(Arguments args) {
  kiln_client_stats stats{.struct_size = sizeof(stats)};
  Check(kiln_client_get_stats(ClientOf(args[0]), &stats));
  return Own(Py_BuildValue("KKK", stats.rpcs, stats.module_loads, stats.launch_misses));
}

Reference ClientSocket(Arguments args) {
  return Own(PyUnicode_DecodeFSDefault(CheckedStateOf(args[0]).endpoint.socket.c_str()));
}

kiln_client* ClientOf(PyObject* capsule) { return CheckedStateOf(capsule).client; }

}  // namespace kiln::python
