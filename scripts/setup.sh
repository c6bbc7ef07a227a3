#!/bin/sh
# Installs what is missing: setup.sh [test] [lint] [ci] [an optional make target]...
# Without those words, only what the library and the demo need; `setup.sh list` prints that.
set -eu

venv=
requirements=test/requirements.txt
packages="gcc libc6-dev binutils pkg-config libprotobuf-c-dev protobuf-c-compiler libopenblas-dev zlib1g-dev"
packages="$packages libpng-dev libjpeg-dev libtiff-dev libcjson-dev libarchive-dev"
xnnpack="libxnnpack-dev libpthreadpool-dev" # for the example of a backend
changed=

for purpose in "$@"; do
    case $purpose in
    test) packages="$packages lld g++ cmake locales mandoc qemu-user libcmocka-dev python3 python3-venv $xnnpack" venv=${VENV:-build/venv} ;;
    list) echo "$packages" && exit ;;
    test-html) packages="$packages chromium" ;;
    test-opencv) packages="$packages python3-opencv" ;;
    test-arm) packages="$packages clang-22 binutils-aarch64-linux-gnu qemu-user" ;;
    coverage) packages="$packages gcovr" ;;
    fuzz) packages="$packages clang-22 libclang-rt-22-dev llvm-22" ;;
    lint) packages="$packages clang-format-22 clang-tidy-22 abigail-tools" ;;
    ci) venv= ;; # only Debian's packages, so it must follow `test`
    esac
done

install_packages() {
    if ! command -v dpkg-query >/dev/null; then
        echo "setup: this is not Debian, so see to these yourself: $packages"
        return
    fi
    missing=
    for package in $packages; do
        [ "$(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null)" = installed ] ||
            missing="$missing $package"
    done
    [ -n "$missing" ] || return 0
    as_root=
    if [ "$(id -u)" -ne 0 ]; then
        command -v sudo >/dev/null || { echo "setup: as root, run: apt-get install$missing" >&2; exit 1; }
        as_root=sudo
    fi
    echo "setup: installing with ${as_root:+sudo }apt-get:$missing"
    $as_root apt-get update -qq
    # shellcheck disable=SC2086 # a list of words
    $as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends $missing >/dev/null
    changed=yes
}

# Debian's other builds of OpenBLAS are unpacked, since installing them would change the default.
unpack_openblas_variants() {
    if [ -d "$venv/openblas" ] || ! command -v dpkg-deb >/dev/null; then
        return
    fi
    echo "setup: unpacking the OpenMP and serial builds of OpenBLAS in $venv/openblas"
    [ "$(id -u)" -ne 0 ] || apt-get update -qq
    rm -rf "$venv/download" && mkdir "$venv/download"
    (
        cd "$venv/download"
        apt-get download -qq -o APT::Sandbox::User="$(id -un)" libopenblas0-openmp libopenblas0-serial
        for package in *.deb; do dpkg-deb -x "$package" root; done
    )
    mv "$venv"/download/root/usr/lib/*-linux-gnu "$venv/openblas"
    rm -r "$venv/download"
    changed=yes
}

install_python_packages() {
    if cmp -s "$requirements" "$venv/requirements.txt" && "$venv/bin/python" -c '' 2>/dev/null; then
        return
    fi
    echo "setup: installing the packages of $requirements in $venv"
    "${PYTHON:-python3}" -m venv "$venv"
    "$venv/bin/python" -m pip install --quiet --disable-pip-version-check -r "$requirements"
    cp "$requirements" "$venv/requirements.txt"
    changed=yes
}

install_packages
[ -z "$venv" ] || install_python_packages
[ -z "$venv" ] || unpack_openblas_variants
[ -n "$changed" ] || echo "setup: nothing is missing"
