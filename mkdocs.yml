site_name: rnnfast
site_dir: build/site
use_directory_urls: false  # The site then opens from a folder, without a server.
strict: true
exclude_docs: "*.py"
hooks: [docs/generated_pages.py]
extra_css: [tables.css]
validation:
  omitted_files: warn
  anchors: warn
theme:
  name: material
  font: false  # No page loads anything from another host.
  features: [content.code.copy, navigation.sections, navigation.footer]
markdown_extensions:
  - pymdownx.superfences
  - toc: { permalink: true, toc_depth: 3 }
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_style: numpy
            docstring_options: { warn_unknown_params: false, warn_missing_types: false }
            docstring_section_style: list
            extensions: [docs/shown_defaults.py]
            force_inspection: true  # Docstrings are filled in from shared parts at import.
            inherited_members: true
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_root_heading: true
            show_root_full_path: false
            show_source: false
nav:
  - Getting started:
      - rnnfast: index.md
      - First steps: getting-started.md
      - installing.md
      - examples.md
  - Building a model:
      - layers.md
      - writing-a-cell.md
      - pytorch.md
      - training.md
      - files.md
  - Deploying:
      - streaming.md
      - c-library.md
      - precision.md
      - embedding.md
      - cuda.md
      - mpi.md
  - Tasks:
      - sequences.md
      - language-models.md
      - speech.md
      - text.md
      - clustering.md
  - performance.md
  - Reference:
      - cli.md
      - limits.md
  - Internals:
      - architecture.md
      - development.md
