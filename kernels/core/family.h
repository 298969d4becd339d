// What a family of kernels gives the daemon. docs/adding-a-family.md walks through an example.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "kernels/core/recipe_builder.h"
#include "kernels/core/request.h"
#include "kernels/core/source_writer.h"
#include "kiln/v1/kernels.pb.h"

namespace kiln::kernels {

// A candidate is one way to run a problem. It is right for every M, and may refer to its problem.
class Candidate {
 public:
  virtual ~Candidate() = default;

  // The name is made of parts that dashes join, such as "128x256x128-w2-s4".
  virtual std::string Name() const = 0;
  // Candidates that differ only in their recipe give the same name here, and compile once.
  virtual std::string CubinName() const { return Name(); }

  // Returns the features of the problem's cost model, or, if it has none, one estimate in
  // microseconds. Returns nothing if the candidate is plainly no use at this M.
  virtual std::vector<double> Cost(int64_t m) const = 0;

  // All candidates of one problem have the same prefix.
  virtual KernelSource Source() const = 0;
  // Declares the problem's operands, and adds the launches.
  virtual void WriteRecipe(RecipeBuilder& builder) const = 0;
};

// A problem is a valid request less its M, and so everything that a plan depends on.
class Problem {
 public:
  explicit Problem(Request request) : request(std::move(request)) {}
  virtual ~Problem() = default;

  // Returns a line for logs and listings.
  virtual std::string Describe() const { return request.Describe(); }

  // Declares the operands and scalars in the caller's order, with their rules.
  virtual void DeclareOperands(RecipeBuilder& builder) const = 0;

  // Returns at least one. Under `request.batch_invariant`, all give each row the same bits.
  virtual std::vector<std::unique_ptr<Candidate>> Candidates() const = 0;

  // Names the registered cost model that prices the candidates, if there is one.
  virtual std::string CostModelName() const { return ""; }

  // A plan's first ranges of M are this wide, and double up to 8.
  virtual int64_t NarrowestRange() const { return 8; }

  const Request request;
};

struct Family {
  // The name, the summary and the parameters are what `kiln families` shows.
  v1::Family description;
  // Gets a request whose parameters are each valid, and checks what holds between them.
  absl::StatusOr<std::unique_ptr<Problem>> (*parse)(Request request);
};

// Each family's folder defines `void Register(Registry&)`, in a namespace of the folder's name.
struct Registry {
  std::vector<Family> families;
  std::vector<v1::CostModel> cost_models;
};

}  // namespace kiln::kernels
