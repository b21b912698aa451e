site_name: lsa-pipeline
site_description: Build, publish and query Latent Semantic Analysis spaces
site_dir: build/site
use_directory_urls: false  # links then work from the file system too
watch: [lsa_pipeline, flows]

theme:
  custom_dir: docs_site/overrides
  font: false  # the default fonts are loaded from Google
  features: [content.code.copy, navigation.footer, navigation.sections, navigation.tabs]
  palette:
    - {media: "(prefers-color-scheme: light)", scheme: default}
    - {media: "(prefers-color-scheme: dark)", scheme: slate}

markdown_extensions:
  - docs_site.cli_reference:CliReferenceExtension
  - pymdownx.highlight
  - pymdownx.superfences
  # GitHub's anchors, so that a link works both there and on the site.
  - toc:
      permalink: true
      slugify: !!python/object/apply:pymdownx.slugs.slugify {kwds: {case: lower}}

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            extensions: [docs_site/flows_loader.py]
            filters: ["!^_"]
            heading_level: 2
            merge_init_into_class: true
            separate_signature: true
            show_attribute_values: false
            show_if_no_docstring: true
            show_root_heading: true
            show_signature_annotations: true
            show_source: false
            show_symbol_type_heading: true
            signature_crossrefs: true

nav:
  - Overview: index.md
  - Tutorials:
      - Run a nightly build: tutorials/operator.md
      - Embed and scale the pipeline: tutorials/platform.md
      - Query a space from a service: tutorials/consumer.md
      - Analyze people and work: tutorials/analyst.md
  - Guides:
      - Build and operate:
          - building.md
          - rebuilding.md
          - operations.md
          - deployment.md
          - sizing.md
          - encoders.md
      - Query a space:
          - reading.md
          - application.md
          - following.md
          - sync.md
          - export.md
          - words.md
          - evaluation.md
      - People and training:
          - walkthrough.md
          - workforce.md
          - courses.md
          - grading.md
          - structure.md
      - Skills:
          - skills.md
          - curriculum-skills.md
          - skill-classifier.md
  - Reference:
      - configuration.md
      - sources.md
      - databases.md
      - documents.md
      - workbooks.md
      - exam-banks.md
      - cli.md
      - service.md
      - store-format.md
      - Python API:
          - api/index.md
          - api/build.md
          - api/space.md
          - api/config.md
          - api/store.md
          - api/errors.md
          - api/web.md
          - api/words.md
          - api/workforce.md
          - api/skills.md
          - api/assessment.md
  - Method:
      - architecture.md
      - method.md
      - studies.md
      - benchmarks.md
