# `make docs` copies the pages, and the files that they link to, into build/pages.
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
      - The training loop: docs/training.md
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

theme:
  name: material
  font: false
  features: [navigation.sections, content.code.copy]
markdown_extensions:
  - pymdownx.superfences
  - toc: {permalink: true, toc_depth: 3}
plugins:
  - search
  - offline
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            docstring_style: numpy
            docstring_options: {warnings: false}
            docstring_section_style: list
            filters: ["!^_", "^__call__$"]
            separate_signature: true
            show_root_heading: true
            show_source: false
