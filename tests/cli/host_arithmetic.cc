// The fake driver runs no kernel. Preloaded beside it, this library lets libkiln check and record
// each launch, and then does the GPU's arithmetic on the host, from the contract in kiln.h and with
// no code of the harness that it tests.
//
// KILN_FAULT injects one of "wrong", "unwritten", "crash" and "hang". With KILN_FAULTY_TILE, only
// launches of a client with that `force_tile` have the fault.

#include <dlfcn.h>
#include <unistd.h>

#include <bit>
#include <cmath>
#include <csignal>
#include <cstdlib>
#include <map>
#include <string>
#include <vector>

#include "kiln/kiln.h"

#define KILN_REAL(function) reinterpret_cast<decltype(&(function))>(dlsym(RTLD_NEXT, #function))

namespace {

std::map<kiln_client*, std::string> forced_tiles;

std::string FaultOf(kiln_client* client) {
  const char* fault = std::getenv("KILN_FAULT");
  const char* tile = std::getenv("KILN_FAULTY_TILE");
  return fault != nullptr && (tile == nullptr || forced_tiles[client] == tile) ? fault : "";
}

// Axes that the tensor lacks are ignored.
int64_t Offset(const kiln_tensor& t, int64_t batch, int64_t row, int64_t column) {
  return (t.rank > 2 ? batch * t.strides[0] : 0) + (t.rank > 1 ? row * t.strides[t.rank - 2] : 0) +
         column * t.strides[t.rank - 1];
}

float Read(const kiln_tensor* t, int64_t batch, int64_t row, int64_t column) {
  const int64_t at = Offset(*t, batch, row, column);
  if (t->dtype == KILN_FP32) return static_cast<float*>(t->data)[at];
  if (t->dtype == KILN_BF16) {
    return std::bit_cast<float>(uint32_t{static_cast<uint16_t*>(t->data)[at]} << 16);
  }
  const uint8_t bits = static_cast<uint8_t*>(t->data)[at];
  const int exponent = bits >> 3 & 15;
  const auto significand = static_cast<float>(exponent == 0 ? (bits & 7) * 2 : (bits & 7) + 8);
  return std::ldexp(bits >> 7 == 0 ? significand : -significand, exponent - 10);
}

void Write(const kiln_tensor* t, int64_t batch, int64_t row, int64_t column, float value) {
  const int64_t at = Offset(*t, batch, row, column);
  if (t->dtype == KILN_FP32) {
    static_cast<float*>(t->data)[at] = value;
  } else {
    static_cast<uint16_t*>(t->data)[at] = (std::bit_cast<uint32_t>(value) + 0x8000) >> 16;
  }
}

struct Call {
  const kiln_tensor* a;
  const kiln_tensor* b;
  const kiln_tensor* d;
  const kiln_tensor* a_scales = nullptr;
  const kiln_tensor* b_scales = nullptr;
  const kiln_tensor* c = nullptr;
  const kiln_tensor* groups = nullptr;
  std::string layout;
  const kiln_tensor* square_sums = nullptr;
};

struct GroupRow {
  int64_t group;
  int64_t row;
};

std::vector<GroupRow> ValidRows(const Call& call) {
  std::vector<GroupRow> rows;
  const auto* ints = call.groups != nullptr ? static_cast<int32_t*>(call.groups->data) : nullptr;
  if (ints == nullptr || call.layout == "index") {
    for (int64_t row = 0; row < call.a->shape[0]; ++row)
      rows.push_back({ints != nullptr ? ints[row] : 0, row});
    return rows;
  }
  int64_t end = 0;
  for (int64_t group = 0; group < call.groups->shape[0]; ++group) {
    int64_t row = call.layout == "counts" ? 0 : end;
    if (call.layout == "prefix-sum") row = (row + 127) / 128 * 128;
    end = call.layout == "sizes" ? row + static_cast<int64_t*>(call.groups->data)[group]
                                 : ints[group];
    for (; row < end; ++row) rows.push_back({group, row});
  }
  return rows;
}

// Split `split` of `splits` takes every so many columns of K.
void ComputeRow(const Call& call, GroupRow at, int64_t split, int64_t splits, float gain) {
  const auto [g, row] = at;
  const int64_t depth = call.b->shape[call.b->rank - 1];
  for (int64_t n = 0; n < call.b->shape[call.b->rank - 2]; ++n) {
    float sum = call.c != nullptr ? Read(call.c, 0, row, n) : 0;
    for (int64_t k = split; k < depth; k += splits) {
      const float scale = call.a_scales == nullptr ? 1
                                                   : Read(call.a_scales, g, row, k / 128) *
                                                         Read(call.b_scales, g, n / 128, k / 128);
      sum += scale * Read(call.a, g, row, k) * Read(call.b, g, n, k);
    }
    Write(call.d, g + split, row, n, gain * sum);
  }
  if (call.square_sums == nullptr) return;
  float squares = 0;
  for (int64_t k = split; k < depth; k += splits)
    squares += Read(call.a, 0, row, k) * Read(call.a, 0, row, k);
  Write(call.square_sums, 0, split, row, squares);
}

kiln_status Compute(kiln_client* client, kiln_status launched, const Call& call) {
  const std::string fault = FaultOf(client);
  if (fault == "crash") raise(SIGKILL);
  while (fault == "hang") pause();
  if (launched != KILN_OK) return launched;
  std::vector<GroupRow> rows = ValidRows(call);
  // Only a launch that is to be checked finds its output spoiled, so timed ones cost nothing.
  if (rows.empty() || !std::isnan(Read(call.d, rows[0].group, rows[0].row, 0))) return KILN_OK;
  if (fault == "unwritten") rows.pop_back();
  const int64_t splits = call.square_sums != nullptr && call.d->rank == 3 ? call.d->shape[0] : 1;
  for (const GroupRow row : rows) {
    for (int64_t split = 0; split < splits; ++split) {
      ComputeRow(call, row, split, splits, fault == "wrong" ? 1.003F : 1);
    }
  }
  return KILN_OK;
}

}  // namespace

extern "C" {

kiln_status kiln_client_create(const kiln_client_options* options, kiln_client** client) {
  const kiln_status status = KILN_REAL(kiln_client_create)(options, client);
  if (status == KILN_OK) forced_tiles[*client] = options->force_tile;
  return status;
}

kiln_status kiln_op_launch(kiln_client* client, const kiln_op* op,
                           const kiln_tensor* const* operands, size_t operand_count,
                           const double* scalars, size_t scalar_count,
                           const kiln_launch_options* options) {
  const kiln_status launched = KILN_REAL(kiln_op_launch)(client, op, operands, operand_count,
                                                         scalars, scalar_count, options);
  std::map<std::string, const kiln_tensor*> named;
  for (size_t i = 0; i < op->operand_count; ++i) named[op->operands[i].name] = operands[i];
  if (!named.contains("a")) return launched;
  return Compute(client, launched,
                 {named["a"], named["b"], named["d"], named["a_scales"], named["b_scales"],
                  named["c"], named["groups"], op->problem->group_layout, named["square_sums"]});
}

}  // extern "C"
