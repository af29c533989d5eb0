#!/usr/bin/env bash
# Installs Masthead on a Jetson, in /opt/masthead: install.sh CHECKOUT
set -euo pipefail

# TensorRT comes from apt, for the system's Python.
python3 -m venv --system-site-packages /opt/masthead
/opt/masthead/bin/pip install --no-cache-dir --upgrade pip

# PyCUDA compiles from source, against the driver's stub where there is no driver.
export PATH=/usr/local/cuda/bin:$PATH CUDA_ROOT=/usr/local/cuda LIBRARY_PATH=/usr/local/cuda/lib64/stubs
# The system's OpenCV, SciPy and Matplotlib are built for NumPy 1, so the venv gets its own copy of every package.
/opt/masthead/bin/pip install --no-cache-dir --ignore-installed "$1[jetson]"

# Both a login shell and sudo search this folder.
ln -sfn /opt/masthead/bin/masthead /usr/local/bin/masthead
