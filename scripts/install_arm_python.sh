#!/usr/bin/env bash
# Makes FOLDER/bin/python, which is Debian's arm64 Python under qemu-user, with the daemon's aarch64 wheels:
# install_arm_python.sh PIP FOLDER. It runs in the checkout, needs no root, and changes nothing outside FOLDER.
set -euo pipefail
pip=$1 folder=$(realpath --canonicalize-missing "$2")
suite=bookworm python=3.11 glibc_minor=36

PATH=$PATH:/usr/sbin
if ! command -v qemu-aarch64 > /dev/null || ! command -v debootstrap > /dev/null; then
  echo 'This needs qemu-user and debootstrap. Install them with: apt install qemu-user debootstrap' >&2
  exit 1
fi

# The packages are only unpacked, since their install scripts are ARM programs.
debootstrap --download-only --arch=arm64 --variant=minbase --include=python3 "$suite" "$folder/debian" > /dev/null
rm -rf "$folder/sysroot" "$folder/lib"
for package in "$folder"/debian/var/cache/apt/archives/*.deb; do
  dpkg-deb --extract "$package" "$folder/sysroot"
done
# qemu looks for every path in the sysroot first, so an empty tmp or dev there would hide the real one.
find "$folder/sysroot" -mindepth 1 -maxdepth 1 ! -name lib ! -name usr -exec rm -rf {} +

# ONNX Runtime crashes on an x86 /proc/cpuinfo. This one names the Orin's core, so that it picks the Orin's routines.
mkdir "$folder/sysroot/proc"
for core in $(seq 0 $(($(nproc --all) - 1))); do
  printf '%s\t: %s\n' processor "$core" \
    Features 'fp asimd aes pmull sha1 sha2 crc32 atomics fphp asimdhp cpuid asimdrdm lrcpc dcpop asimddp' \
    'CPU implementer' 0x41 'CPU architecture' 8 'CPU variant' 0x0 'CPU part' 0xd42 'CPU revision' 1
  echo
done > "$folder/sysroot/proc/cpuinfo"

wheels=$folder/lib/python$python/site-packages
platforms=(--platform manylinux2014_aarch64)
for minor in $(seq 17 "$glibc_minor"); do
  platforms+=(--platform "manylinux_2_${minor}_aarch64")
done
"$pip" install --quiet --only-binary :all: --python-version "$python" "${platforms[@]}" --target "$wheels" \
  '.[server]' pytest filterpy
rm -r "$wheels/masthead"  # The tests put the checkout on the path.

# The wrapper is the interpreter of a virtual environment. It is therefore sys.executable, and children are emulated too.
mkdir -p "$folder/bin"
echo "home = $folder/sysroot/usr/bin" > "$folder/pyvenv.cfg"
cat > "$folder/bin/python" << WRAPPER
#!/bin/sh
# qemu has no Cortex-A78AE, which is the Orin's core. The A76 runs the code that is compiled for that one.
export NUMBA_CACHE_DIR="$folder/kernels"
unset OPENBLAS_CORETYPE
exec qemu-aarch64 -cpu cortex-a76 -L "$folder/sysroot" -0 "$folder/bin/python" "$folder/sysroot/usr/bin/python3" "\$@"
WRAPPER
chmod +x "$folder/bin/python"
