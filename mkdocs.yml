site_name: pymc_gibbsprior
theme: readthedocs
nav:
  - index.md
  - estimators.md
  - selection.md
  - responses.md
  - survival.md
  - causal.md
  - paper.md
  - models.md
  - effects.md
  - tables.md
  - priors.md
  - hierarchical.md
  - prediction.md
  - diagnostics.md
  - pymc-bart.md
  - model.md
  - sampler.md
  - format.md
  - limits.md
  - benchmarks.md
  - contributing.md
  - api.md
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
