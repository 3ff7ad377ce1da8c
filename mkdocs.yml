site_name: pymc_gibbsprior
theme: readthedocs
extra_css: [style.css]
nav:
  - index.md
  - Gallery:
      - A hierarchical model: gallery/districts.md
      - A skewed response: gallery/salaries.md
      - A survival study: gallery/colon.md
      - A wide table: gallery/voices.md
      - A causal study: gallery/training.md
      - A comparison of models: gallery/cars.md
  - Guides:
      - estimators.md
      - selection.md
      - effects.md
      - responses.md
      - survival.md
      - causal.md
      - hierarchical.md
      - models.md
      - tables.md
      - priors.md
      - prediction.md
      - diagnostics.md
      - pymc-bart.md
  - Reference:
      - api.md
      - model.md
      - sampler.md
      - format.md
      - limits.md
      - benchmarks.md
      - contributing.md
validation:
  anchors: warn
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_style: numpy
            docstring_options: {warnings: false}
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            show_bases: false
            heading_level: 3
exclude_docs: "*.py"
