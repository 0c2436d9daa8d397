static int usable_levels(void) { return 1; }

typedef struct { uint64_t controls, flags; } environment;  // FPCR and FPSR

static environment enter(void) {
  environment callers;
  __asm__ volatile("mrs %0, fpcr\n\tmrs %1, fpsr" : "=r"(callers.controls), "=r"(callers.flags) : : "memory");
  if (callers.controls) __asm__ volatile("msr fpcr, xzr" : : : "memory");
  return callers;
}

static void leave(environment callers) {
  __asm__ volatile("msr fpsr, %0" : : "r"(callers.flags) : "memory");
  if (callers.controls) __asm__ volatile("msr fpcr, %0" : : "r"(callers.controls) : "memory");
}
