// The C interface of one model. All that computes is in the kernels' object files.
#include "{{ name }}.h"

#include <string.h>

// The contents of a file, read-only and starting on a cache line.
#define EMBED(symbol, file)                                                                     \
  __asm__(".pushsection .rodata\n.balign 64\n" #symbol ":\n.incbin \"" file "\"\n.popsection"); \
  extern const char symbol[] __attribute__((visibility("hidden")))

{% for part in data %}
EMBED(hltml_{{ part }}_data, "{{ part }}.bin");
{% endfor %}

// Numba's calling convention: where to put the result, where to put an exception, and the arguments.
typedef int32_t instruction(int64_t *, void **, int64_t *, int64_t *);
{% for level in target.levels %}
{% for kernel in instructions %}
instruction {{ kernel.symbol(level) }};
{% endfor %}
{% endfor %}
{% for kernel in [run] + calls %}
int32_t {{ kernel.symbol(target.levels[0]) }}(int64_t *, void **{{ ", int64_t" * kernel.integers }});
{% endfor %}

enum { LEVELS = {{ target.levels | length }} };
static const char *const level_names[LEVELS] = { {{- target.levels | map(attribute="name") | map("literal") | join(", ") -}} };
static instruction *const instructions[LEVELS][{{ instructions | length }}] = {
{% for level in target.levels %}
  {
  {% for kernel in instructions %}
    {{ kernel.symbol(level) }},
  {% endfor %}
  },
{% endfor %}
};
// What the interpreter takes for a model.
static const struct { const char *program, *constants; instruction *const *instructions; } models[LEVELS] = {
{% for level in target.levels %}
  {hltml_program_data, hltml_constants_data, instructions[{{ loop.index0 }}]},
{% endfor %}
};

// Each target defines usable_levels(), and enter() and leave() for the floating-point environment.
// Kernels compute on padding, so no trap may be on. Flushing to zero or another rounding would change the bits.
{% include target.machine ~ ".c" %}

size_t {{ name }}_workspace_size(void) { return {{ workspace_bytes }}u; }

const char *{{ name }}_description(void) { return hltml_description_data; }

const char *{{ name }}_cpu(void) { return usable_levels() ? level_names[usable_levels() - 1] : "unsupported"; }

const char *{{ name }}_error(int status) {
  switch (status) {
  {% for number, message in statuses.values() %}
    case {{ number }}: return {{ message | literal }};
  {% endfor %}
  {% for extension, _ in extensions %}
  {% for number, message in extension.statuses.items() %}
    case {{ number | int }}: return {{ message | literal }};
  {% endfor %}
  {% endfor %}
    default: return "not a status of this library";
  }
}

#define WORD(value) ((int64_t)(intptr_t)(value))
// Call a kernel with the model of this level, and return its status.
#define RETURN_FROM(kernel, level, ...)                              \
  int64_t status = HLTML_NULL_POINTER;                               \
  void *exception;                                                   \
  if (level < 0) return HLTML_UNSUPPORTED_CPU;                       \
  const environment callers = enter();                               \
  kernel(&status, &exception, WORD(&models[level]), __VA_ARGS__);    \
  leave(callers);                                                    \
  return (int)status

static int run(int level, int64_t objects, const hltml_input *inputs, float *const *outputs, void *workspace) {
  RETURN_FROM({{ run.symbol(target.levels[0]) }}, level, objects, WORD(inputs), WORD(outputs), WORD(workspace));
}

int {{ name }}_run(int64_t objects, const hltml_input *inputs, float *const *outputs, void *workspace) {
  return run(usable_levels() - 1, objects, inputs, outputs, workspace);
}

int {{ name }}_run_on(const char *cpu, int64_t objects, const hltml_input *inputs, float *const *outputs, void *workspace) {
  if (!cpu) return HLTML_NULL_POINTER;
  int level = usable_levels() - 1;
  while (level >= 0 && strcmp(cpu, level_names[level])) --level;
  return run(level, objects, inputs, outputs, workspace);
}
{% for extension, _ in extensions %}

int {{ name }}_{{ extension.name }}({% for type, parameter in extension.parameters %}{{ type }} {{ parameter }}, {% endfor %}void *workspace) {
  if (!workspace) return HLTML_NULL_POINTER;
  const int level = usable_levels() - 1;
  RETURN_FROM({{ calls[loop.index0].symbol(target.levels[0]) }}, level, WORD(hltml_{{ extension.name }}_constants_data),
              {%+ for _, parameter in extension.parameters %}WORD({{ parameter }}), {% endfor +%}
              (WORD(workspace) + {{ model_bytes }} + 63) & -64, WORD(workspace));
}
{% endfor %}
