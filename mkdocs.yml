# `make docs` copies the project into build/pages, since pages link to examples and source files.
site_name: hltml
docs_dir: build/pages
site_dir: build/site
use_directory_urls: false
strict: true
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

nav:
  - Home: README.md
  - Tutorial: docs/tutorial.md
  - Train:
      - Any tagger: docs/tasks.md
      - Taus: docs/tau.md
      - Flavour: docs/flavour.md
      - Certification: docs/certification.md
  - Deploy:
      - Other programs' ONNX: docs/onnx.md
      - C and C++: docs/cpp.md
      - Frameworks and formats: docs/deployment.md
  - Reference:
      - Input files: docs/input-files.md
      - Many files and cores: docs/scaling.md
      - Settings: docs/settings.md
      - ONNX operators: docs/onnx-operators.md
      - Python: docs/api.md
      - Architecture: docs/architecture.md
      - Changelog: CHANGELOG.md
  - Evidence:
      - Speed: docs/performance.md
      - Taus: docs/validation/tau.md
      - Flavour: docs/validation/flavour.md
      - Certification: docs/validation/certification.md
      - ONNX: docs/validation/onnx.md

exclude_docs: /tests
theme:
  name: readthedocs
  highlightjs: false  # which would be fetched from the internet
extra_css: [tools/site.css]
markdown_extensions:
  - toc: {permalink: true, toc_depth: 3}
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            extensions: [tools/docstrings.py]
            docstring_style: numpy
            docstring_options: {warnings: false}
            docstring_section_style: list
            filters: ["!^_", "^__call__$"]
            separate_signature: true
            line_length: 110
            show_root_heading: true
            show_source: false
