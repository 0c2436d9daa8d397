{# The C++ interface of a model whose inputs are rows and sequences. Where users' names are in scope, its
   own end in an underscore, as theirs do only after a reserved word. #}
{% from "parts.j2" import summary, fields %}

{% macro row_of(port) -%}
{% if port.row %}{{ port.row }}
{%- elif port.kind %}std::array<float, {{ port.shape | join(" * ") or 1 }}>
{%- elif port.width == 1 %}float
{%- else %}std::array<float, {{ port.width }}>{% endif %}
{%- endmacro %}

{% macro parameters() -%}
{% for port in inputs %}{{ "const " ~ port.row ~ "&" if port.steps is none else "Span<" ~ port.row ~ ">" }} {{ port.field }}{{ "" if loop.last else ", " }}{% endfor %}
{%- endmacro %}

{% macro types() %}
{% for port in inputs + outputs if port.row %}
// The {{ "input" if port in inputs else "output" }} {{ port.text | literal }}: {{ summary(port) }}.
struct {{ port.row }} {
{{ fields(port, " = missing" if port in inputs else " = 0") }}
  static constexpr std::array<const char*, {{ port.width }}> variables = {
  {% for some in port.columns | map(attribute="text") | map("literal") | batch(6) %}
      {{ some | join(", ") }},
  {% endfor %}
  };
  float& operator[](size_t column) { return detail::floats(this)[column]; }
  float operator[](size_t column) const { return reinterpret_cast<const float*>(this)[column]; }
};

{% endfor %}
// The outputs for one object. A decision is 1 or 0.
struct Result {
{% for port in outputs %}
{% if port.steps is none %}
  {{ row_of(port) }} {{ port.field }}{};
{% else %}
  std::vector<{{ row_of(port) }}> {{ port.field }};  // {{ summary(port) }}
{% endif %}
{% endfor %}
};

// Objects to be scored in one call, which is faster. Once cleared, it reuses its memory.
class Batch {
 public:
  void add({{ parameters() }}) {
  {% for port in inputs %}
  {% if port.steps is none %}
    this->rows{{ loop.index0 }}_.push_back({{ port.field }});
  {% else %}
    this->rows{{ loop.index0 }}_.insert(this->rows{{ loop.index0 }}_.end(), {{ port.field }}.begin(), {{ port.field }}.end());
    this->offsets{{ loop.index0 }}_.push_back(static_cast<int64_t>(this->rows{{ loop.index0 }}_.size()));
  {% endif %}
  {% endfor %}
  }

  size_t size() const { return {{ "rows0_.size()" if inputs[0].steps is none else "offsets0_.empty() ? 0 : offsets0_.size() - 1" }}; }

  void clear() {
  {% for port in inputs %}
    rows{{ loop.index0 }}_.clear();
    {% if port.steps is not none %}
    offsets{{ loop.index0 }}_.assign(1, 0);
    {% endif %}
  {% endfor %}
  }

 private:
  friend class Model;
{% for port in inputs %}
  std::vector<{{ port.row }}> rows{{ loop.index0 }}_;
  {% if port.steps is not none %}
  std::vector<int64_t> offsets{{ loop.index0 }}_ = {0};
  {% endif %}
{% endfor %}
};
{% endmacro %}

{% macro methods() %}
  // Score one object.
  Result operator()({{ parameters() }}) {
    Result result_;
    {% for port in inputs if port.steps is not none %}
    const int64_t offsets{{ port.steps }}_[] = {0, static_cast<int64_t>({{ port.field }}.size())};
    {% endfor %}
    {% for port in outputs if port.steps is not none %}
    result_.{{ port.field }}.resize(detail::used(offsets{{ port.steps }}_[1], {{ inputs[port.steps].limit }}));
    {% endfor %}
    const hltml_input inputs_[] = {
    {% for port in inputs %}
        { {{- "&" ~ port.field ~ ", nullptr" if port.steps is none else port.field ~ ".data(), offsets" ~ port.steps ~ "_" }}, nullptr},
    {% endfor %}
    };
    float* const outputs_[] = {
    {% for port in outputs %}
        detail::floats({{ "&result_." ~ port.field if port.steps is none else "result_." ~ port.field ~ ".data()" }}),
    {% endfor %}
    };
    Model::check(::{{ name }}_run(1, inputs_, outputs_, workspace_.get()));
    return result_;
  }

  // Score many, with the same bits. The results last until the next call of this kind.
  const std::vector<Result>& operator()(const Batch& batch) {
    const size_t objects = batch.size();
    results_.resize(objects);
    {% for port in outputs %}
    {% if port.steps is none %}
    rows{{ loop.index0 }}_.resize(objects);
    {% else %}
    rows{{ loop.index0 }}_.resize(batch.rows{{ port.steps }}_.size());
    {% endif %}
    {% endfor %}
    const hltml_input inputs[] = {
    {% for port in inputs %}
        {batch.rows{{ loop.index0 }}_.data(), {{ "nullptr" if port.steps is none else "batch.offsets" ~ port.steps ~ "_.data()" }}, nullptr},
    {% endfor %}
    };
    float* const outputs[] = {
    {% for port in outputs %}
        detail::floats(rows{{ loop.index0 }}_.data()),
    {% endfor %}
    };
    check(::{{ name }}_run(static_cast<int64_t>(objects), inputs, outputs, workspace_.get()));
    {% for port in outputs %}
    {% if port.steps is none %}
    for (size_t i = 0; i < objects; ++i) results_[i].{{ port.field }} = rows{{ loop.index0 }}_[i];
    {% else %}
    for (size_t i = 0, first = 0; i < objects; first += results_[i++].{{ port.field }}.size()) {
      const size_t steps = detail::used(batch.offsets{{ port.steps }}_[i + 1] - batch.offsets{{ port.steps }}_[i], {{ inputs[port.steps].limit }});
      results_[i].{{ port.field }}.assign(rows{{ loop.index0 }}_.data() + first, rows{{ loop.index0 }}_.data() + first + steps);
    }
    {% endif %}
    {% endfor %}
    return results_;
  }
{% endmacro %}

{% macro members() %}
  std::vector<Result> results_;
{% for port in outputs %}
  std::vector<{{ row_of(port) }}> rows{{ loop.index0 }}_;
{% endfor %}
{% endmacro %}
