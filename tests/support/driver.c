// Holds a compiled model to its C interface. Build it with -D_GNU_SOURCE, -DMODEL=N and -include N.h.
//
//   driver CALLS THREADS [CPU...]
//
// The file CALLS, which tests/support/native.py writes, holds calls with the outputs that Python gave. Every
// array gets a block of just its size, so that valgrind sees any access beyond it.
#include <fenv.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define JOINED(model, part) model##_##part
#define OF(model, part) JOINED(model, part)
#define N(part) OF(MODEL, part)
#define REQUIRE(condition) \
  if (!(condition)) fprintf(stderr, "line %d: %s\n", __LINE__, #condition), exit(1)

enum { MOST = 256 };
typedef struct {
  int64_t objects, n_inputs, n_outputs, bytes[MOST];
  hltml_input inputs[MOST];
  float *expected[MOST];
} Call;

static Call calls[MOST];
static int n_calls;

static int64_t read_word(FILE *file) {
  int64_t word;
  REQUIRE(fread(&word, sizeof word, 1, file) == 1);
  return word;
}

// An empty array is a null pointer, as an empty std::vector gives.
static void *read_array(FILE *file, int64_t *bytes) {
  *bytes = read_word(file);
  void *array = *bytes ? malloc((size_t)*bytes) : NULL;
  REQUIRE(!array || fread(array, (size_t)*bytes, 1, file) == 1);
  return array;
}

static void read_calls(const char *path) {
  FILE *file = fopen(path, "rb");
  REQUIRE(file);
  n_calls = (int)read_word(file);
  REQUIRE(n_calls <= MOST);
  for (Call *call = calls; call < calls + n_calls; ++call) {
    call->objects = read_word(file), call->n_inputs = read_word(file), call->n_outputs = read_word(file);
    REQUIRE(call->n_inputs <= MOST && call->n_outputs <= MOST);
    int64_t bytes;
    for (hltml_input *input = call->inputs; input < call->inputs + call->n_inputs; ++input) {
      input->values = read_array(file, &bytes);
      input->offsets = read_array(file, &bytes);
      input->shape = read_array(file, &bytes);
    }
    for (int i = 0; i < call->n_outputs; ++i) call->expected[i] = read_array(file, &call->bytes[i]);
  }
  fclose(file);
}

// The controls and flags of floating-point arithmetic, and a setting that would ruin any kernel.
#ifdef __x86_64__
#include <xmmintrin.h>
static uint64_t environment(void) { return _mm_getcsr(); }
static void flush_to_zero(void) { _mm_setcsr(_mm_getcsr() | 0x8040); }
#else
static uint64_t environment(void) {
  uint64_t controls, flags;
  __asm__ volatile("mrs %0, fpcr\n\tmrs %1, fpsr" : "=r"(controls), "=r"(flags));
  return controls << 32 | flags;
}
static void flush_to_zero(void) { __asm__ volatile("msr fpcr, %0" : : "r"(environment() >> 32 | 1 << 24)); }
#endif

static void be_hostile(void) {
  fesetround(FE_UPWARD);
  flush_to_zero();
  feclearexcept(FE_ALL_EXCEPT);
  feenableexcept(FE_INVALID | FE_DIVBYZERO | FE_OVERFLOW);
}

static int same(const void *a, const void *b) {
  uint32_t x, y;
  memcpy(&x, a, 4), memcpy(&y, b, 4);
  return x == y || ((x & 0x7fffffff) > 0x7f800000 && (y & 0x7fffffff) > 0x7f800000);
}

static void check_refusals(const Call *call, float **outputs, void *workspace) {
  if (!call->objects) return;
  REQUIRE(N(run)(-1, call->inputs, outputs, workspace) == HLTML_BAD_COUNT);
  REQUIRE(N(run)(call->objects, NULL, outputs, workspace) == HLTML_NULL_POINTER);
  REQUIRE(N(run)(call->objects, call->inputs, NULL, workspace) == HLTML_NULL_POINTER);
  REQUIRE(N(run)(call->objects, call->inputs, outputs, NULL) == HLTML_NULL_POINTER);
  REQUIRE(N(run_on)("z80", call->objects, call->inputs, outputs, workspace) == HLTML_UNSUPPORTED_CPU);
  for (int i = 0; i < call->n_inputs; ++i) {
    hltml_input broken[MOST];
    memcpy(broken, call->inputs, sizeof broken);
    broken[i].values = NULL;
    REQUIRE(!call->inputs[i].values || N(run)(call->objects, broken, outputs, workspace) == HLTML_NULL_POINTER);
    broken[i] = call->inputs[i];
    if (!broken[i].offsets) continue;
    const int64_t falling[] = {1, 0}, negative[] = {-1, 0};
    broken[i].offsets = falling;
    REQUIRE(N(run)(1, broken, outputs, workspace) == HLTML_BAD_OFFSETS);
    broken[i].offsets = negative;
    REQUIRE(N(run)(1, broken, outputs, workspace) == HLTML_BAD_OFFSETS);
    broken[i].offsets = NULL;
    REQUIRE(N(run)(1, broken, outputs, workspace) == HLTML_NULL_POINTER);
  }
}

static const char *cpu;

// Returns how many values it compared. Threads differ in their workspace's alignment and first contents.
static void *check_calls(void *argument) {
  const size_t thread = (size_t)argument, size = N(workspace_size)();
  char *memory = malloc(size + thread), *workspace = memory + thread;
  if (thread % 2) memset(workspace, 0xff, size), be_hostile();
  size_t compared = 0;
  for (const Call *call = calls; call < calls + n_calls; ++call) {
    float *outputs[MOST];
    for (int i = 0; i < call->n_outputs; ++i) outputs[i] = call->bytes[i] ? malloc((size_t)call->bytes[i]) : NULL;
    const uint64_t before = environment();
    const int status = cpu ? N(run_on)(cpu, call->objects, call->inputs, outputs, workspace)
                           : N(run)(call->objects, call->inputs, outputs, workspace);
    REQUIRE(environment() == before);
    if (status) fprintf(stderr, "call %d: %s\n", (int)(call - calls), N(error)(status)), exit(1);
    if (!thread) check_refusals(call, outputs, workspace);
    for (int i = 0; i < call->n_outputs; ++i) {
      for (int64_t k = 0; k < call->bytes[i] / 4; ++k, ++compared) REQUIRE(same(outputs[i] + k, call->expected[i] + k));
      free(outputs[i]);
    }
  }
  free(memory);
  return (void *)compared;
}

static void check_on_threads(size_t count) {
  pthread_t threads[MOST];
  void *compared = NULL;
  for (size_t i = 0; i < count; ++i) REQUIRE(!pthread_create(threads + i, NULL, check_calls, (void *)i));
  for (size_t i = 0; i < count; ++i) REQUIRE(!pthread_join(threads[i], &compared));
  printf("%s %zu\n", cpu ? cpu : N(cpu)(), (size_t)compared);
}

int main(int argc, char **argv) {
  REQUIRE(argc >= 3);
  read_calls(argv[1]);
  const size_t threads = (size_t)atoi(argv[2]);
  check_on_threads(threads);
  for (int i = 3; i < argc; ++i) cpu = argv[i], check_on_threads(threads);
}
