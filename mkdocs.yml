# Build with `mkdocs build`, or read with `mkdocs serve`, after `pip install -e ".[docs]"`.
site_name: jaxseg
strict: true
use_directory_urls: false  # so that site/index.html also opens without a server
hooks: [docs/repository_links.py]
exclude_docs: "*.py*"
watch: [README.md, jaxseg]

theme:
  name: material
  font: false
  features: [content.code.copy, navigation.sections]

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

markdown_extensions:
  - pymdownx.superfences
  - toc: {permalink: true}

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            extensions: [docs/fenced_doctests.py]
            heading_level: 3
            show_root_heading: true
            show_source: false
            separate_signature: true
            show_signature_annotations: true
            members_order: source

nav:
  - Home: index.md
  - Tutorial: tutorial.md
  - Guides:
      - My data is laid out like this: guides/layouts.md
      - I have few labels: guides/few-labels.md
      - A radiotherapy set: guides/radiotherapy.md
      - My own network: guides/own-network.md
      - Coming from nnU-Net or smp: guides/coming-from.md
  - Reference:
      - Commands and settings: training.md
      - The default model: default-model.md
      - Data sets: data.md
      - Labels: labels.md
      - File formats: formats.md
      - Checking and measuring masks: review.md
      - Scores and reports: scores.md
      - Models: models.md
      - Encoders and decoders: encoders.md
      - Pretrained weights: repository/weights/README.md
      - GPUs and several machines: devices.md
      - Export: export.md
      - The Python library: library.md
      - API reference: api.md
  - Measurements:
      - Speed: speed.md
      - Running the benchmarks: repository/bench/README.md
      - Paper A: paper-a.md
      - Paper B: paper-b.md
  - Project:
      - Contributing: contributing.md
      - Changelog: repository/CHANGELOG.md
