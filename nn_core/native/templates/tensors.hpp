{# The C++ interface of a foreign model, whose inputs and outputs are tensors. #}
{% from "parts.j2" import summary %}

{% macro types() %}
// Each is given as {values, {shape}}, with the shape that the ONNX file has.
struct Inputs {
{% for port in inputs %}
  Tensor<Span<{{ port.item }}>, {{ port.kind.batched + port.kind.shape | length }}> {{ port.field }};  // {{ summary(port) }}
{% endfor %}
};

struct Outputs {
{% for port in outputs %}
  Tensor<std::vector<float>, {{ port.kind.batched + port.shape | length }}> {{ port.field }};  // {{ summary(port) }}
{% endfor %}
};
{% endmacro %}

{% macro methods() %}
{% set batched = inputs | selectattr("kind.batched") | list %}
{% set many = batched | length == inputs | length and outputs | rejectattr("kind.batched") | list == [] %}
  // Score {{ "as many objects as the first axis says" if many else "one object" }}. The outputs last until the next call.
  const Outputs& operator()(const Inputs& in) {
    const int64_t objects = {{ "in." ~ inputs[0].field ~ ".shape[0]" if many else 1 }};
    const hltml_input inputs[] = {
    {% for port in inputs %}
        detail::input(in.{{ port.field }}, {{ port.text | literal }}),
    {% endfor %}
    };
    float* const outputs[] = {
    {% for port in outputs %}
        detail::output(outputs_.{{ port.field }}, { {{- (["objects"] * port.kind.batched + port.shape | list) | join(", ") -}} }),
    {% endfor %}
    };
    check(::{{ name }}_run(objects, inputs, outputs, workspace_.get()));
    return outputs_;
  }
{% endmacro %}

{% macro members() %}
  Outputs outputs_;
{% endmacro %}
