// e2e_client SOCKET get N      prints the digest of the cubin for GemmKey(N)
// e2e_client SOCKET METHOD...  makes each call with an empty request, and prints its status code
#include <iostream>
#include <string>
#include <vector>

#include "base/sha256.h"
#include "tests/support/rpc.h"

int main(int argc, char** argv) {
  const std::vector<std::string> words(argv + 2, argv + argc);
  const kiln::testing::Rpc rpc(argv[1]);
  if (words[0] == "get") {
    const auto artifact = rpc.Get(kiln::testing::GemmKey(std::stoi(words[1])));
    std::cout << (artifact.ok() ? kiln::Sha256Hex(artifact->cubin())
                                : artifact.status().ToString());
    return artifact.ok() ? 0 : 1;
  }
  for (const std::string& method : words) {
    std::cout << method << " " << rpc.CallRaw(method, "").status().code() << "\n";
  }
  return 0;
}
