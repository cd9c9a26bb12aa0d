# An environment to run the project in: conda env create --file environment.yml
# pip installs the dependencies, since Snakemake is not on conda-forge.
name: multimix
channels:
  - conda-forge
dependencies:
  - python>=3.11
  - pip
  - pip:
      - -e .
