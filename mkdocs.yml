site_name: bytemill
site_description: Train tokenizers and tokenize text, with exactly the ids of tokenizers and tiktoken
site_dir: build/site
strict: true
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false
  features: [content.code.copy, navigation.sections, navigation.footer]

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true

hooks: [scripts/support/make_reference.py]
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            heading_level: 3
            inherited_members: true
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_if_no_docstring: true
            show_root_full_path: false
            show_root_heading: true
            show_attribute_values: false
            show_signature_annotations: true
            show_source: false

nav:
  - Home: index.md
  - installation.md
  - tutorial.md
  - Tasks:
      - usage.md
      - tokenizers.md
      - gguf.md
      - corpora.md
      - training.md
      - adapting.md
      - comparing.md
      - shards.md
      - mixing.md
      - filtering.md
      - appending.md
      - inspecting.md
      - storage.md
      - gpu.md
      - fine-tuning.md
      - training-loop.md
      - chunking.md
      - drop-in.md
      - serving.md
  - Reference:
      - reference/python.md
      - reference/commands.md
  - Background:
      - benchmarks.md
      - benchmark-results.md
      - architecture.md
      - contributing.md
