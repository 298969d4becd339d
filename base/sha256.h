#pragma once

#include <memory>
#include <string>

#include "absl/strings/string_view.h"

struct evp_md_ctx_st;

namespace kiln {

// This is an incremental SHA-256.
class Sha256 {
 public:
  Sha256();

  Sha256& Add(absl::string_view bytes);
  // Adds the length first, so that no two sequences of fields hash the same bytes.
  Sha256& AddField(absl::string_view bytes);
  // Ends the hash and returns it in hexadecimal.
  std::string Finish();

 private:
  std::unique_ptr<evp_md_ctx_st, void (*)(evp_md_ctx_st*)> context_;
};

inline std::string Sha256Hex(absl::string_view bytes) { return Sha256().Add(bytes).Finish(); }

}  // namespace kiln
