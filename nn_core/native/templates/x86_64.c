#include <cpuid.h>

static int has(unsigned found, unsigned wanted) { return (found & wanted) == wanted; }

// The levels are those of the x86-64 psABI. AVX counts only if the operating system saves its registers.
static int count_levels(void) {
  enum { SAVES_YMM = 0x06, SAVES_ZMM = 0xe6, LZCNT = 1 << 5 };
  unsigned a, b, c, d, basic, extended, saved;
  if (!__get_cpuid(1, &a, &b, &basic, &d) || !__get_cpuid(0x80000001, &a, &b, &extended, &d)) return 0;
  if (!has(basic, bit_SSE3 | bit_SSSE3 | bit_SSE4_1 | bit_SSE4_2 | bit_POPCNT)) return 0;
  if (!has(basic, bit_OSXSAVE | bit_AVX | bit_FMA | bit_F16C | bit_MOVBE) || !has(extended, LZCNT)) return 1;
  __asm__ volatile("xgetbv" : "=a"(saved), "=d"(d) : "c"(0));
  if (!__get_cpuid_count(7, 0, &a, &b, &c, &d)) return 1;
  if (!has(saved, SAVES_YMM) || !has(b, bit_AVX2 | bit_BMI | bit_BMI2)) return 1;
  const unsigned avx512 = bit_AVX512F | bit_AVX512BW | bit_AVX512CD | bit_AVX512DQ | bit_AVX512VL;
  return has(saved, SAVES_ZMM) && has(b, avx512) ? 3 : 2;
}

// CPUID takes microseconds in a virtual machine, so it is asked once, as the library loads.
// Only a call from an earlier constructor has to ask for itself.
static int levels_at_load;
__attribute__((constructor)) static void on_load(void) { levels_at_load = count_levels(); }
static int usable_levels(void) { return levels_at_load ? levels_at_load : count_levels(); }

typedef unsigned environment;  // MXCSR
enum { FLAGS = 0x3f, DEFAULT_CONTROLS = 0x1f80 };

static environment current(void) {
  environment now;
  __asm__ volatile("stmxcsr %0" : "=m"(now) : : "memory");
  return now;
}

static void set(environment wanted) { __asm__ volatile("ldmxcsr %0" : : "m"(wanted) : "memory"); }

static environment enter(void) {
  const environment callers = current();
  if ((callers & ~FLAGS) != DEFAULT_CONTROLS) set(DEFAULT_CONTROLS | (callers & FLAGS));
  return callers;
}

static void leave(environment callers) { set(callers); }
