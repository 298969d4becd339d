#pragma once

#include <algorithm>
#include <cstring>
#include <exception>

#include "client/lib/status.h"

// What every function of the C ABI does on the way in and out.
namespace kiln::client {

// Keeps `message` for kiln_last_error, and returns `code`.
kiln_status RecordError(kiln_status code, const char* message) noexcept;

// Runs `body`, which returns a Status, and lets no exception out.
template <typename Body>
kiln_status Boundary(Body body) noexcept {
  try {
    const Status status = body();
    return status.ok() ? KILN_OK : RecordError(status.code(), status.message().c_str());
  } catch (const std::exception& error) {
    return RecordError(KILN_INTERNAL, error.what());
  }
}

inline Status CheckNotNull(const char* name, const void* pointer) {
  return pointer != nullptr ? Status() : Error(KILN_INVALID_ARGUMENT, name, " is null");
}

template <typename Struct>
Status CheckStructSize(const char* name, const Struct& given) {
  constexpr size_t kLargestPlausible = 4096;
  if (given.struct_size >= sizeof(size_t) && given.struct_size <= kLargestPlausible) return {};
  return Error(KILN_INVALID_ARGUMENT, name, ".struct_size must be the struct's size, but is ",
               given.struct_size);
}

// Copies a struct that an older or newer header may have shaped. What the caller's lacks is zero,
// as is all of a null one. What only the caller's has must be zero, since it cannot be honoured.
template <typename Struct>
Status ReadStruct(const char* name, const Struct* given, Struct& copy) {
  if (given != nullptr && given->struct_size == sizeof(Struct)) [[likely]] {
    copy = *given;
    return {};
  }
  copy = {};
  if (given == nullptr) return {};
  KILN_TRY(CheckStructSize(name, *given));
  const auto* bytes = reinterpret_cast<const char*>(given);
  const size_t known = std::min(given->struct_size, sizeof(Struct));
  std::memcpy(&copy, bytes, known);
  if (std::any_of(bytes + known, bytes + given->struct_size, [](char byte) { return byte != 0; })) {
    return Error(KILN_UNSUPPORTED, name, " sets a field that libkiln " KILN_VERSION " lacks");
  }
  return {};
}

template <typename Struct>
Status ReadRequiredStruct(const char* name, const Struct* given, Struct& copy) {
  KILN_TRY(CheckNotNull(name, given));
  return ReadStruct(name, given, copy);
}

// Fills as much of a struct as the caller's header knows of.
template <typename Struct>
Status WriteStruct(const char* name, Struct value, Struct* destination) {
  KILN_TRY(CheckNotNull(name, destination));
  KILN_TRY(CheckStructSize(name, *destination));
  value.struct_size = destination->struct_size;
  std::memcpy(destination, &value, std::min(value.struct_size, sizeof(Struct)));
  return {};
}

Status ReadLaunchOptions(const kiln_launch_options* given, kiln_launch_options& options);

}  // namespace kiln::client
