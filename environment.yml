# In this folder: conda env create -f environment.yml && conda activate kernel-course
name: kernel-course
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.12  # Taichi has wheels for 3.10 to 3.13
  - pip
  - pip:  # Taichi has no conda package, and pyproject.toml lists the rest
      - .[lab]
