# The dependencies are listed once, in pyproject.toml. Snakemake is not on conda-forge.
name: multimix
channels:
  - conda-forge
dependencies:
  - python>=3.11
  - pip
  - pip:
      - -e .
