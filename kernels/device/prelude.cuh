// What every kernel needs. Kernels include no toolkit header: parsing those would cost more than
// compiling the kernel.
#pragma once

#define KILN_DEVICE __device__ __forceinline__

// Opens a PTX block whose one instruction runs if asm operand `n` is not zero. A C++ `if` would
// become a branch, with the address computed anew inside each.
#define KILN_IF(n) "{ .reg .pred p; setp.ne.u32 p, %" #n ", 0; @p "

namespace kiln {

using u16 = unsigned short;
using u32 = unsigned int;
using u64 = unsigned long long;
using i64 = long long;

constexpr u32 kAllLanes = 0xffffffff;

KILN_DEVICE constexpr int CeilDiv(int x, int y) { return (x + y - 1) / y; }
KILN_DEVICE constexpr int Min(int x, int y) { return x < y ? x : y; }
KILN_DEVICE constexpr int Max(int x, int y) { return x > y ? x : y; }
KILN_DEVICE constexpr int Clamp(int x, int low, int high) { return Min(Max(x, low), high); }

// Returns the largest power of two that divides `x`, up to `limit`.
KILN_DEVICE constexpr int PowerOfTwoFactor(int x, int limit) { return Min(x & -x, limit); }

KILN_DEVICE int Lane() { return threadIdx.x % 32; }

// The shuffle proves to the compiler that the value is uniform, which wgmma descriptors need.
KILN_DEVICE int Warp() { return __shfl_sync(kAllLanes, threadIdx.x / 32, 0) % 32; }

// Returns the sum over this lane and those below it.
KILN_DEVICE int InclusiveSum(int value) {
#pragma unroll
  for (int distance = 1; distance < 32; distance *= 2) {
    const int below = __shfl_up_sync(kAllLanes, value, distance);
    if (Lane() >= distance) value += below;
  }
  return value;
}

KILN_DEVICE u32 SharedAddress(const void* pointer) {
  return static_cast<u32>(__cvta_generic_to_shared(pointer));
}

// Spells a shared address as an operand of inline PTX, as wide as the compiler's own shared
// pointers. Across a conversion, ptxas does not fold a constant offset into the instruction.
#ifdef __CUDACC_RTC__
#define KILN_SHARED(pointer) "l"(__cvta_generic_to_shared(pointer))
#else
#define KILN_SHARED(pointer) "r"(SharedAddress(pointer))
#endif

// Returns the block's dynamic shared memory, seen as one struct.
template <class Layout, int kLaunchedBytes>
KILN_DEVICE Layout& SharedMemory() {
  static_assert(sizeof(Layout) <= kLaunchedBytes, "the recipe asks for too little shared memory");
  extern __shared__ __align__(1024) char dynamic_shared[];
  // Without the shuffle, ptxas derives the address anew in every loop, from a slow special
  // register.
  const u32 address = __shfl_sync(kAllLanes, SharedAddress(dynamic_shared), 0);
  return *static_cast<Layout*>(__builtin_assume_aligned(__cvta_shared_to_generic(address), 1024));
}

KILN_DEVICE u32 PackBf16(float low, float high) {
  u32 pair;
  asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  return pair;
}

KILN_DEVICE float UnpackBf16(u16 bits) { return __uint_as_float(u32{bits} << 16); }

// Under programmatic dependent launch (PDL), a kernel starts before its predecessor has ended. It
// must not read or write what that one may touch until this returns, though it may prefetch to L2.
KILN_DEVICE void WaitForPredecessor() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

KILN_DEVICE void LetSuccessorStart() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

}  // namespace kiln
