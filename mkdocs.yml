site_name: minrisk
site_description: Classification where mistakes have different costs, with proof that the fit is optimal
theme:
  name: readthedocs
  highlightjs: false
strict: true
hooks:
  - tools/api_reference.py
validation:
  omitted_files: warn
  anchors: warn
nav:
  - Quick start: index.md
  - Using it:
      - Which model: choosing.md
      - Labels, costs and priors: costs.md
      - Actions, constraints and sets: decisions.md
      - Walk-throughs: walkthroughs.md
      - AutoClassifier: auto.md
      - How tables are read: tables.md
      - The command line: command-line.md
      - Input and output files: files.md
      - Tuning: tuning.md
      - Kernels and MSVM: kernels.md
      - Probabilities: probabilities.md
      - Standard errors and tests: inference.md
      - Formula models: formulas.md
      - Plots: plots.md
      - The evaluation report: report.md
      - Deployment: deployment.md
      - Drift: drift.md
      - Scaling out: scaling.md
      - From mord, statsmodels or R: migrating.md
  - Evidence:
      - Objectives and the certificate: objectives.md
      - The MORD paper's tables: paper.md
      - Age from faces: faces.md
      - Performance: performance.md
  - Reference:
      - API: api.md
      - Limits: limits.md
      - Model files: model-files.md
      - Architecture: architecture.md
