site_name: lvmodels
theme:
  features: [content.code.copy, navigation.sections]
nav:
  - index.md
  - coming-from.md
  - paper.md
  - Guide:
      - reading.md
      - models.md
      - fit.md
      - item-fit.md
      - scoring.md
      - groups.md
      - regressions.md
      - stability.md
      - moderation.md
      - forest.md
      - bayes.md
      - own-model.md
      - saving.md
      - command-line.md
      - own-study.md
  - Notebooks:
      - notebooks/bayesian-workflow.md
      - notebooks/pooling-studies.md
      - notebooks/own-model.md
      - notebooks/forest.md
  - Evidence:
      - accuracy.md
      - simulations.md
      - speed.md
  - Reference:
      - methods.md
      - limits.md
      - api.md
      - architecture.md
markdown_extensions:
  - tables
  - pymdownx.superfences
  - toc: {permalink: true}
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_style: numpy
            show_root_heading: true
            show_root_full_path: true
            show_source: false
            heading_level: 3
            members_order: source
