# What the steps import, for `--sdm conda`. The bounds are those of pyproject.toml. multimix itself
# is not here: a job runs the copy that started the workflow.
channels:
  - conda-forge
dependencies:
  - python>=3.11
  - jinja2>=3.1
  - llvmlite>=0.44
  - matplotlib-base>=3.9
  - numba>=0.61,<0.69
  - numpy>=2.0
  - pandas>=2.2.2
  - pyarrow>=17
  - pyreadstat>=1.3
  - python-docx>=1.1
  - scikit-learn>=1.6
  - scipy>=1.14
  - seaborn-base>=0.13
  - xlsxwriter>=3.2
  - pip
  - pip:
      - python-calamine>=0.12
