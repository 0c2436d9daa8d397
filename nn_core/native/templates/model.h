{% from "parts.j2" import summary, fields %}
// The model {{ name }}, for Linux on {{ target.name }}. Written by `hltml model compile`; do not edit.
#ifndef HLTML_MODEL_{{ name }}_H
#define HLTML_MODEL_{{ name }}_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#ifndef HLTML_INPUT_DEFINED
#define HLTML_INPUT_DEFINED
typedef struct {
  const void *values;      // Rows of float32, or a tensor in its own type and layout.
  const int64_t *offsets;  // For a sequence: object i has the rows from offsets[i] up to offsets[i + 1].
  const int64_t *shape;    // For a tensor with a free axis: its whole shape.
} hltml_input;
#endif

{% for label, (number, message) in statuses.items() %}
#define HLTML_{{ label }} {{ number }}  // {{ message }}
{% endfor %}

{% for title, ports in (("inputs", inputs), ("outputs", outputs)) %}
{% for port in ports %}
// {{ title }}[{{ loop.index0 }}] is {{ port.text | literal }}: {{ summary(port) }}.
{% if port.row %}
typedef struct {
{{ fields(port) -}}
} {{ name }}_{{ port.row }};
{% endif %}

{% endfor %}
{% endfor %}
// The bytes of a workspace. Each thread needs its own, which need not be initialised or aligned.
size_t {{ name }}_workspace_size(void);

// Score some objects, and return 0 or another status. It allocates nothing and takes no lock.
{% if max_length %}
// A sequence or a free axis may be {{ max_length }} long at most.
{% endif %}
int {{ name }}_run(int64_t objects, const hltml_input *inputs, float *const *outputs, void *workspace);

// What a status means.
const char *{{ name }}_error(int status);

// JSON: the inputs with their variables and units, the outputs, the limits and the digest of the model.
const char *{{ name }}_description(void);

// The code that this CPU runs, out of {{ target.levels | map(attribute="name") | map("literal") | join(", ") }}.
const char *{{ name }}_cpu(void);

// Run the code of this name instead. The results are the same.
int {{ name }}_run_on(const char *cpu, int64_t objects, const hltml_input *inputs, float *const *outputs, void *workspace);
{% for extension, text in extensions %}

{{ text.c() | trim }}
int {{ name }}_{{ extension.name }}({% for type, parameter in extension.parameters %}{{ type }}{{ "" if type.endswith("*") else " " }}{{ parameter }}, {% endfor %}void *workspace);
{% endfor %}

#ifdef __cplusplus
}
#endif
#endif
