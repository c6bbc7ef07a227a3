# `make help` lists the targets. Everything that is made goes under $(BUILD).

BUILD      ?= build
PREFIX     ?= /usr/local
BINDIR     ?= $(PREFIX)/bin
LIBDIR     ?= $(PREFIX)/lib
INCLUDEDIR ?= $(PREFIX)/include
CFLAGS     ?= -O2 -g
PKG_CONFIG ?= pkg-config
PROTOC     ?= protoc-c
OBJCOPY    ?= objcopy
VENV       ?= build/venv

VERSION := $(shell sed -n 's/.*NNPAR_VERSION "\(.*\)"/\1/p' include/nnparity/base.h)
ABI     := 1

.DELETE_ON_ERROR:
.SUFFIXES:
.PHONY: all help setup clean install uninstall demo

# `make setup demo` must set up first, even under -j, and may have no compiler until it has. So
# with `setup` among the goals, the others are handed to a second make that starts afterwards.
ifneq ($(filter setup,$(MAKECMDGOALS)),)

LATER_GOALS := $(filter-out setup,$(MAKECMDGOALS))
NEEDS_TESTS := $(filter-out all demo install,$(or $(LATER_GOALS),test))

setup:
	@VENV=$(VENV) scripts/setup.sh $(if $(NEEDS_TESTS),test) $(if $(filter lint lint-deep format abi abi-baseline,$(LATER_GOALS)),lint) \
	    $(filter test-html test-arm test-opencv coverage fuzz,$(LATER_GOALS))

.PHONY: after-setup $(LATER_GOALS)
$(LATER_GOALS): after-setup
	@:
after-setup: setup
	@$(MAKE) --no-print-directory $(if $(filter -j%,$(MAKEFLAGS)),,-j$$(nproc)) $(LATER_GOALS)

else

DEPENDENCIES := libprotobuf-c openblas zlib
FORMATS_DEPENDENCIES := libpng libjpeg libtiff-4 libcjson libarchive
# Structs are zero by default and set in part, so missing initializers are the norm.
WARNINGS := -Wall -Wextra -Wconversion -Wshadow -Wstrict-prototypes -Wmissing-prototypes -Wvla \
            -Wno-missing-field-initializers $(if $(WERROR),-Werror)
SANITIZERS := $(if $(SANITIZE),-fsanitize=$(SANITIZE) -fno-sanitize-recover=all -fno-omit-frame-pointer)

package_flags = $(patsubst -I%,-isystem %,$(shell $(PKG_CONFIG) --cflags $(1) 2>/dev/null))

PUBLIC_FLAGS  := -std=c23 -D_GNU_SOURCE -D_FILE_OFFSET_BITS=64 -DNNPAR_CHECK_STATUS -Iinclude $(WARNINGS)
PRIVATE_FLAGS := $(PUBLIC_FLAGS) -Ilib -isystem $(BUILD)/gen $(call package_flags,$(DEPENDENCIES))
FORMATS_FLAGS := $(PUBLIC_FLAGS) -Ilib $(call package_flags,$(FORMATS_DEPENDENCIES))
LIBS          := $(shell $(PKG_CONFIG) --libs $(DEPENDENCIES) 2>/dev/null) -lm -pthread
FORMATS_LIBS  := $(shell $(PKG_CONFIG) --libs $(FORMATS_DEPENDENCIES) 2>/dev/null) -lm
COMPILE        = $(CC) $(CPPFLAGS) $(CFLAGS) $(SANITIZERS) -MMD -MP
COMPILE_LIB    = $(COMPILE) $(PRIVATE_FLAGS) -fPIC -fvisibility=hidden -ffp-contract=off
LINK           = $(CC) $(CFLAGS) $(SANITIZERS) $(LDFLAGS)

# The vector loops are built once for each instruction set, and chosen at run time. Unrolled, they
# would take minutes to compile with sanitizers.
VECTOR_FLAGS   := $(if $(SANITIZE),-O1,-O3) -fno-trapping-math -ffp-contract=fast
VECTOR_SOURCES := $(wildcard lib/kernels/vector/*.c)
# Each directory named formats belongs to libnnparity-formats.
FORMATS_SOURCES := $(wildcard lib/formats/*.c lib/vendors/*/formats/*.c)
LIB_SOURCES    := $(filter-out $(FORMATS_SOURCES),$(wildcard lib/*/*.c lib/*/*/*.c lib/compare/*/*/*.c))
SCHEMA         := $(BUILD)/gen/nnpar_onnx.pb-c
LIB_OBJECTS    := $(LIB_SOURCES:%.c=$(BUILD)/obj/%.o) $(SCHEMA).o
ifneq ($(filter x86_64%,$(shell $(CC) -dumpmachine 2>/dev/null)),)
LIB_OBJECTS    += $(VECTOR_SOURCES:%.c=$(BUILD)/obj/%.avx2.o)
endif
CLI_OBJECTS    := $(patsubst %.c,$(BUILD)/obj/%.o,$(wildcard cli/*.c))
FORMATS_OBJECTS := $(FORMATS_SOURCES:%.c=$(BUILD)/obj/%.o)

STATIC := $(BUILD)/lib/libnnparity.a
SHARED := $(BUILD)/lib/libnnparity.so.$(VERSION)
CLI    := $(BUILD)/bin/nnparity
FORMATS_STATIC := $(BUILD)/lib/libnnparity-formats.a
FORMATS_SHARED := $(BUILD)/lib/libnnparity-formats.so.$(VERSION)
LIBRARIES      := $(STATIC) $(SHARED) $(FORMATS_STATIC) $(FORMATS_SHARED)

# A short line for each step, or with V=1 the command.
ifndef V
say = @mkdir -p $(@D); echo "  $(1) $@";
else
say = mkdir -p $(@D);
endif

all: $(LIBRARIES) $(CLI)

help:
	@echo 'setup      install what is missing; put it before another target'
	@echo 'all        the libraries and $(CLI) (the default)'
	@echo 'demo       diagnose a mistranslated RESA model'
	@echo 'test       test-c and test-cli'
	@echo 'sanitize   the C tests under ASan and UBSan'
	@echo 'lint       clang-format, clang-tidy, ruff, mypy and the include order; format reformats'
	@echo 'abi        hold the binary interface against its baseline; abi-baseline records additions'
	@echo 'bindings   generate the ctypes declarations from the public headers'
	@echo 'docs       write the table in docs/operators.md; test-docs checks it'
	@echo 'bench      speed and memory beside their goals; PARTS=... selects some'
	@echo 'install    under PREFIX ($(PREFIX)), staged in DESTDIR; uninstall undoes it'
	@echo 'wheel      the Python wheel and sdist, in dist/; test-wheel installs and uses them'
	@echo 'clean      remove $(BUILD)'
	@echo 'docs/development.md lists the slower checks: fuzzers, real toolchains, Arm, coverage and more.'

# Objects are made again when the flags change, so that WERROR=1 really sees every file.
FLAGS_RECORD := $(BUILD)/flags
$(FLAGS_RECORD): FORCE
	@scripts/check_compiler.sh $(CC)
	@$(PKG_CONFIG) --exists $(DEPENDENCIES) $(FORMATS_DEPENDENCIES) || \
	    { echo 'Libraries are missing: run `make setup`.' >&2; exit 1; }
	@mkdir -p $(@D); echo '$(COMPILE_LIB) $(VECTOR_FLAGS) $(LINK)' > $@.new; \
	if cmp -s $@.new $@; then rm $@.new; else mv $@.new $@; fi
.PHONY: FORCE

$(SCHEMA).c $(SCHEMA).h &: lib/onnx/nnpar_onnx.proto | $(FLAGS_RECORD)
	$(call say,GEN ) $(PROTOC) -Ilib/onnx --c_out=$(BUILD)/gen $<

$(SCHEMA).o: $(SCHEMA).c $(FLAGS_RECORD)
	$(call say,CC  ) $(COMPILE_LIB) -c $< -o $@

$(filter $(BUILD)/obj/lib/onnx/%,$(LIB_OBJECTS)): $(SCHEMA).h

$(BUILD)/obj/lib/kernels/vector/%.avx2.o: lib/kernels/vector/%.c $(FLAGS_RECORD)
	$(call say,CC  ) $(COMPILE_LIB) $(VECTOR_FLAGS) -mavx2 -mfma -DNP_BUILD_AVX2 -c $< -o $@

$(BUILD)/obj/lib/kernels/vector/%.o: lib/kernels/vector/%.c $(FLAGS_RECORD)
	$(call say,CC  ) $(COMPILE_LIB) $(VECTOR_FLAGS) -c $< -o $@

$(FORMATS_OBJECTS): $(BUILD)/obj/%.o: %.c $(FLAGS_RECORD)
	$(call say,CC  ) $(COMPILE) $(FORMATS_FLAGS) -fPIC -fvisibility=hidden -ffp-contract=off -c $< -o $@

$(BUILD)/obj/lib/%.o: lib/%.c $(FLAGS_RECORD)
	$(call say,CC  ) $(COMPILE_LIB) -c $< -o $@

# The direct mode of ccache does not hash the files of #embed.
$(BUILD)/obj/lib/vendors/%/vendor.o: export CCACHE_NODIRECT = 1
$(BUILD)/obj/lib/report/page.o: export CCACHE_NODIRECT = 1
$(BUILD)/obj/cli/named_runner.o: export CCACHE_NODIRECT = 1

$(BUILD)/obj/cli/%.o: cli/%.c $(FLAGS_RECORD)
	$(call say,CC  ) $(COMPILE) $(PUBLIC_FLAGS) -fvisibility=hidden -c $< -o $@

$(STATIC) $(SHARED): $(LIB_OBJECTS)
$(FORMATS_STATIC): $(FORMATS_OBJECTS)
$(FORMATS_SHARED): $(FORMATS_OBJECTS) $(SHARED)
$(SHARED): private NEEDED := $(LIBS)
$(FORMATS_SHARED): private NEEDED := $(FORMATS_LIBS)

# One prelinked object, so that an archive too shows its hosts only the public symbols.
$(STATIC) $(FORMATS_STATIC): $(BUILD)/lib/lib%.a:
	$(call say,AR  ) $(CC) -r -nostdlib $^ -o $(BUILD)/obj/$*.o && \
	$(OBJCOPY) --localize-hidden $(BUILD)/obj/$*.o && rm -f $@ && $(AR) rcs $@ $(BUILD)/obj/$*.o

$(SHARED) $(FORMATS_SHARED): $(BUILD)/lib/%.so.$(VERSION): abi/%.map
	$(call say,LINK) $(LINK) -shared -Wl,-soname,$*.so.$(ABI),--version-script,abi/$*.map \
	    $(filter-out %.map,$^) $(NEEDED) -o $@ && \
	ln -sf $(@F) $(@D)/$*.so.$(ABI) && ln -sf $*.so.$(ABI) $(@D)/$*.so

# The command exports the public interface, and only that, to the backends that it loads.
$(CLI): $(CLI_OBJECTS) $(FORMATS_STATIC) $(STATIC)
	$(call say,LINK) $(LINK) -rdynamic $^ $(FORMATS_LIBS) $(LIBS) -ldl -o $@

DEMO := $(CLI) compare examples/resa/model.onnx --input examples/resa/input.npy --against examples/resa/dump

# The command exits with 1 when it finds a divergence, which here is what it should do.
demo: $(CLI)
	@printf '\n$$ %s\n' '$(DEMO)'; $(DEMO); test $$? -eq 1

clean:
	rm -rf $(BUILD)

include scripts/install.mk
include test/checks.mk
include test/arm.mk
include test/fuzz/fuzz.mk
include abi/abi.mk
include python/wheel.mk
-include $(LIB_OBJECTS:.o=.d) $(FORMATS_OBJECTS:.o=.d) $(CLI_OBJECTS:.o=.d)

endif
