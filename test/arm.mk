# The C tests, built for aarch64 and run under qemu-user. Debian's cross GCC is too old for C23.

.PHONY: test-arm

ARM         := $(abspath $(BUILD))/arm
ARM_LIBDIRS := $(ARM)/root/usr/lib/aarch64-linux-gnu
ARM_BLAS    := $(ARM_LIBDIRS)/openblas-pthread

$(ARM)/root/unpacked: scripts/arm_sysroot.sh
	$< $(@D) && touch $@

test-arm: $(ARM)/root/unpacked
	@NNPARITY_EMULATED=1 \
	PKG_CONFIG_SYSROOT_DIR=$(ARM)/root PKG_CONFIG_LIBDIR=$(ARM_LIBDIRS)/pkgconfig:$(ARM_BLAS)/pkgconfig \
	$(MAKE) --no-print-directory BUILD=$(BUILD)/arm CC='clang-22 --target=aarch64-linux-gnu --sysroot=$(ARM)/root' \
	    RUN='qemu-aarch64 -cpu cortex-a53 -L $(ARM)/root -E LD_LIBRARY_PATH=$(ARM_BLAS)' test-c
