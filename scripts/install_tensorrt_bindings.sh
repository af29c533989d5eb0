#!/usr/bin/env bash
# Installs what of TensorRT works on x86-64 with no GPU, for `make test-tensorrt`: install_tensorrt_bindings.sh PIP FOLDER
set -euo pipefail
pip=$1 folder=$2

"$pip" install --quiet --upgrade --target "$folder/rtx" tensorrt-rtx-cu13-libs tensorrt-rtx-cu13-bindings

# Each version's bindings import once an empty library stands in for the gigabytes of the real ones.
for package in tensorrt-cu12-bindings==10.3.0 tensorrt-cu13-bindings==10.16.1.11 tensorrt-cu13-bindings==11.4.0.106; do
  version=${package#*==}
  "$pip" install --quiet --upgrade --no-deps --target "$folder/$version" "$package"
  nm -D -u "$folder/$version/tensorrt_bindings/tensorrt.so" |
    awk '$2 ~ /_INTERNAL$|PluginRegistry$|ParserVersion$|^initLibNv/ { print "void " $2 "(void) {}" }' > "$folder/empty.c"
  for library in nvinfer nvonnxparser nvinfer_plugin; do
    name=lib$library.so.${version%%.*}
    gcc -shared -fPIC -Wl,-soname,"$name" -o "$folder/$version/$name" "$folder/empty.c"
  done
done
