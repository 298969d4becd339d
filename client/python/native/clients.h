#pragma once

#include "client/python/native/python.h"

#include "kiln/kiln.h"

// A kiln_client in a capsule. _native.pyi gives the functions' Python signatures.
namespace kiln::python {

// The capsule has no destructor yet: a CUDA graph may outlive every reference to the client whose
// kernels it replays.
Reference CreateClient(Arguments args);

// Calls in progress on other threads hold the capsule, so the client outlives them.
Reference DestroyWhenUnused(Arguments args);

Reference ClientStats(Arguments args);
Reference ClientSocket(Arguments args);

kiln_client* ClientOf(PyObject* capsule);

}  // namespace kiln::python
