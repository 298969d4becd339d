#pragma once

#include "client/python/native/python.h"

// kiln/module.h for Python. _native.pyi gives the functions' signatures.
namespace kiln::python {

Reference CompileModule(Arguments args);
Reference LaunchKernel(Arguments args);
Reference EncodeTensorMap(Arguments args);

}  // namespace kiln::python
