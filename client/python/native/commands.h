#pragma once

#include "client/python/native/python.h"

// These are commands::Session, for the Triton cache manager.
namespace kiln::python {

Reference OpenSession(Arguments args);
Reference AskSession(Arguments args);
Reference AcceptOffer(Arguments args);
Reference FinishSession(Arguments args);

}  // namespace kiln::python
