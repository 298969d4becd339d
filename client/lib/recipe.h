#pragma once

#include <array>
#include <span>
#include <string>
#include <vector>

#include "client/lib/kernel_launch.h"

namespace kiln::client {

// These are what the caller passes to one launch.
struct Arguments {
  Operands operands;
  std::span<const double> scalars;
};

// A kiln.v1.Recipe, checked and laid out once so that a launch only does arithmetic.
class Recipe {
 public:
  // Accepts nothing that could make Launch read or write out of bounds.
  Status Parse(const Kiln__V1__Recipe& recipe);

  // Each needs its function before Launch.
  std::span<KernelLaunch> launches() { return launches_; }

  // Checks everything before it launches the first kernel. Allocates nothing unless it fails. The
  // caller clears KILN_LAUNCH_PDL where the GPU or the driver lacks it.
  Status Launch(const Driver& driver, const Arguments& arguments, void* stream,
                uint32_t flags) const;

 private:
  static constexpr size_t kMaxOperands = 64;
  static constexpr size_t kMaxScalars = 64;

  struct Operand {
    std::string name;
    int32_t dtype;
    int min_rank;
    int max_rank;
    bool is_optional;
  };
  struct Scalar {
    std::string name;
    bool is_float;
  };
  struct Complaint {
    std::string message;
    std::vector<Program::Slot> shown;
  };

  Status ParseArguments(const Kiln__V1__Recipe& recipe);
  Status ReadOperands(Operands given, const kiln_tensor** operands) const;
  Status ReadScalars(std::span<const double> given, int64_t* scalars) const;
  Status CheckPreconditions(const Program::Values& values) const;

  std::vector<Operand> operands_;
  std::vector<Scalar> scalars_;
  Program program_;
  std::vector<Program::Slot> conditions_;
  std::vector<Complaint> complaints_;  // There is one for each condition.
  std::vector<KernelLaunch> launches_;
};

}  // namespace kiln::client
