name: truecurve
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.14  # must equal .python-version
  - pip
  - pip:
      - -c constraints.txt
      - -e .[test,notebooks]
