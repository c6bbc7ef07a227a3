#!/bin/sh
# Fails unless the compiler command in the arguments is GCC 16 or newer.
# clang 22 passes too: the fuzzers and the Arm tests are built with it.
printf '#if __GNUC__ < 16 && __clang_major__ < 22\n#error\n#endif\n' | "$@" -E -xc - >/dev/null 2>&1 && exit
cat >&2 <<END
libnnparity is written in C23 and needs GCC 16 or newer, but '$*' is: $("$@" --version 2>&1 | head -n 1)
If your distribution has a gcc-16 package, install it and set CC=gcc-16. Otherwise conda-forge has it:

    micromamba create -p ~/gcc16 -c conda-forge gcc=16
    export CC="\$HOME/gcc16/bin/gcc --sysroot=/"

END
exit 1
