// The model {{ name }}, for C++17. Written by `hltml model compile`; do not edit.
#ifndef HLTML_MODEL_{{ name }}_HPP
#define HLTML_MODEL_{{ name }}_HPP

#include "{{ name }}.h"

{% include "common.hpp" %}

{% import "tensors.hpp" if foreign else "rows.hpp" as interface %}
namespace hltml::{{ space }} {

inline const char* description() { return ::{{ name }}_description(); }
inline const char* cpu() { return ::{{ name }}_cpu(); }

{{ interface.types() | trim }}
{% for _, text in extensions %}

{{ text.cpp() | trim }}
{% endfor %}

// Owns a workspace, so each thread needs its own. A call that is refused throws hltml::Error.
class Model {
 public:
  {{ interface.methods() | trim }}
{% for _, text in extensions %}

  {{ text.methods() | trim }}
{% endfor %}

 private:
  static void check(int status) {
    if (status) throw Error(status, std::string("{{ name }}: ") + ::{{ name }}_error(status));
  }

  Workspace workspace_{::{{ name }}_workspace_size()};
{{ interface.members() -}}
};

}  // namespace hltml::{{ space }}
#endif
