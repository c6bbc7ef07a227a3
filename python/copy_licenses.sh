#!/bin/sh
# Copies the licenses of what a repaired wheel bundles, from Debian's packages, to DIRECTORY/licenses:
#     copy_licenses.sh DIRECTORY ARCHIVE...
# That is the archives, and the libraries that those in DIRECTORY load.
set -eu

directory=$1
shift
# auditwheel leaves the C runtime and zlib to the system.
loaded=$(ldd "$directory"/*.so.* | awk '$2 == "=>" && $1 !~ /^lib(nnparity|(c|m|z|dl|pthread|gcc_s)\.)/ { print $3 }')

mkdir -p "$directory/licenses"
for library in "$@" $loaded; do
    # A package may list the file under /lib or under /usr/lib.
    path=$(realpath "$library")
    package=$(dpkg-query --search "*${path#/usr}" | sed 's/:.*//; q')
    notice=/usr/share/doc/$package/copyright
    if [ ! -f "$notice" ]; then
        echo "No licence was found for $library: build the wheel with Debian's packages." >&2
        exit 1
    fi
    name=$(basename "$library")
    cp "$notice" "$directory/licenses/${name%%.*}.txt"
done
echo 'This software is based in part on the work of the Independent JPEG Group.' > "$directory/licenses/NOTICE"
