#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "client/autostart/autostart.h"
#include "client/commands/scope.h"

namespace kiln::commands {

// This is something that another JIT is about to compile. See v1::AcquireRequest.
struct Command {
  std::string tool;
  std::vector<std::string> key_parts;
  bool look_only = false;
  int cores = 0;
  int64_t memory_bytes = 0;
};

// See v1::FinishRequest.
struct Upload {
  std::string result;
  std::string inputs;
  std::string record;
  std::string label;
  std::string arch;
};

// Takes one command through the daemon: ask until there is an offer that fits and accept it, or
// until it falls to the caller to build, and then finish. Nothing here fails. Any trouble tells the
// caller to build, and goes into the tally. It is not thread-safe.
class Session {
 public:
  enum class Turn { kOffer, kWait, kBuild };

  Session(Command command, autostart::Endpoint daemon);
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;
  // Stops renewing the lease.
  ~Session() { *renewing_ = false; }

  // Refuses the last offer, if there was one. It returns within a few seconds.
  Turn Ask();
  const std::string& offer() const { return offer_; }
  void Accept();
  // `why_not` tells the user why an upload has no result, unless the compile itself failed.
  void Finish(const Upload& upload, std::string why_not = "");

  // Both are empty until the daemon has answered, or failed to.
  const std::string& source_key() const { return source_key_; }
  const std::string& trouble() const { return trouble_; }

 private:
  using Clock = std::chrono::steady_clock;

  // Returns false, and sets `trouble_`, unless the daemon answers.
  bool Call(const char* method, const std::string& request, std::string& response);
  void RenewInBackground() const;

  const Command command_;
  const autostart::Endpoint daemon_;
  const ScopeSecret scope_;
  const Clock::time_point first_asked_ = Clock::now();
  Clock::time_point build_began_ = Clock::now();
  std::string source_key_;
  std::string trouble_;
  std::vector<std::string> offered_variants_;
  std::string offer_;
  int64_t offer_microseconds_ = 0;
  uint64_t lease_ = 0;
  const std::shared_ptr<std::atomic<bool>> renewing_ = std::make_shared<std::atomic<bool>>(true);
};

}  // namespace kiln::commands
