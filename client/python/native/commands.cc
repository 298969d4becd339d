#include "client/python/native/commands.h"

#include <memory>
#include <string>

#include "client/commands/session.h"

namespace kiln::python {
namespace {

using commands::Session;

constexpr char kSessionCapsule[] = "kiln.Session";

Session& SessionOf(PyObject* capsule) {
  auto* session = static_cast<Session*>(PyCapsule_GetPointer(capsule, kSessionCapsule));
  if (session == nullptr) throw PythonError();
  return *session;
}

std::string CopyOfBytes(PyObject* object) {
  char* data = nullptr;
  Py_ssize_t size = 0;
  if (PyBytes_AsStringAndSize(object, &data, &size) != 0) throw PythonError();
  return {data, static_cast<size_t>(size)};
}

}  // namespace

Reference OpenSession(Arguments args) {
  commands::Command command = {.tool = CopyOfBytes(args[0]), .look_only = args[2] == Py_True};
  for (size_t i = 0; i < SizeOf(args[1]); ++i) {
    command.key_parts.push_back(CopyOfBytes(Item(args[1], i)));
  }
  auto session = std::make_unique<Session>(std::move(command),
                                           autostart::ChooseEndpoint("", CopyOfBytes(args[3])));
  const auto destroy = [](PyObject* capsule) { delete &SessionOf(capsule); };
  return Own(PyCapsule_New(session.release(), kSessionCapsule, destroy));
}

Reference AskSession(Arguments args) {
  Session& session = SessionOf(args[0]);
  const Session::Turn turn = [&] {
    const ReleasedGil released;
    return session.Ask();
  }();
  if (turn != Session::Turn::kOffer) return Own(PyBool_FromLong(turn == Session::Turn::kWait));
  return Own(PyBytes_FromStringAndSize(session.offer().data(), std::ssize(session.offer())));
}

Reference AcceptOffer(Arguments args) {
  Session& session = SessionOf(args[0]);
  {
    const ReleasedGil released;
    session.Accept();
  }
  return None();
}

Reference FinishSession(Arguments args) {
  Session& session = SessionOf(args[0]);
  const commands::Upload upload = {
      .result = CopyOfBytes(args[1]), .label = CopyOfBytes(args[2]), .arch = CopyOfBytes(args[3])};
  {
    const ReleasedGil released;
    session.Finish(upload);
  }
  return None();
}

}  // namespace kiln::python
