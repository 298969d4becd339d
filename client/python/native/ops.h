#pragma once

#include "client/python/native/python.h"

// Any family by name. _native.pyi gives the functions' Python signatures.
namespace kiln::python {

Reference OpenOp(Arguments args);
Reference LaunchOp(Arguments args);

}  // namespace kiln::python
