#!/bin/sh
# Usage: make-venv.sh UV DIRECTORY
# Create a virtual environment with the Python version in .python-version.
# uv finds an installed interpreter or downloads one. If it can do neither, conda-forge provides the interpreter.
set -eu
uv=$1
venv_directory=$2
version=$(cat .python-version)
conda_prefix=$PWD/.bootstrap/python-$version

if [ ! -x "$conda_prefix/bin/python" ]; then
    "$uv" venv --quiet --clear "$venv_directory" && exit
    conda=$(command -v micromamba || command -v mamba || command -v conda) || {
        echo "uv could not find or download Python $version. Install it, or micromamba, and run make again." >&2
        exit 1
    }
    echo "Installing Python $version from conda-forge instead." >&2
    "$conda" create --yes --quiet --prefix "$conda_prefix" --override-channels --channel conda-forge "python=$version"
fi
"$uv" venv --quiet --clear --python "$conda_prefix/bin/python" "$venv_directory"
