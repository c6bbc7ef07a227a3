# Tests and linters. The Makefile includes this.

.PHONY: bench docs test-docs test test-c test-cli test-zoo test-html test-hub test-models sanitize sanitize-build coverage lint lint-deep format

# Pinned versions, because formatting differs between releases.
CLANG_FORMAT ?= clang-format-22
CLANG_TIDY   ?= clang-tidy-22

UNIT_SOURCES := $(wildcard test/*/test_*.c)
UNIT_SUPPORT := $(patsubst %.c,$(BUILD)/obj/%.o,$(wildcard test/support/*.c))
UNIT_TESTS   := $(patsubst %.c,$(BUILD)/test/%,$(notdir $(UNIT_SOURCES)))
UNIT_OBJECTS := $(UNIT_SOURCES:%.c=$(BUILD)/obj/%.o) $(UNIT_SUPPORT)
EXAMPLES     := $(patsubst examples/%.c,$(BUILD)/examples/%,$(wildcard examples/*.c))
TOOLS        := $(patsubst test/tools/%.c,$(BUILD)/tools/%,$(wildcard test/tools/*.c))
BACKENDS     := $(patsubst %.c,$(BUILD)/%.so,$(wildcard examples/backends/*.c) test/backends/faulty.c)

.SECONDARY: $(UNIT_OBJECTS)

$(BUILD)/obj/test/%.o: test/%.c $(FLAGS_RECORD)
	$(call say,CC  ) $(COMPILE) $(PRIVATE_FLAGS) -Itest/support -c $< -o $@

# The C tests link the object files directly, to access internal functions. That is slow enough
# for TEST_LDFLAGS=-fuse-ld=lld to help.
$(foreach source,$(UNIT_SOURCES),$(eval $(BUILD)/test/$(basename $(notdir $(source))): $(source:%.c=$(BUILD)/obj/%.o)))
$(UNIT_TESTS): $(UNIT_SUPPORT) $(LIB_OBJECTS) $(FORMATS_OBJECTS)
	$(call say,LINK) $(LINK) $(TEST_LDFLAGS) $^ $(FORMATS_LIBS) $(LIBS) -lcmocka -o $@

# test_writers intercepts the system calls that modify files.
$(BUILD)/test/test_writers: private LIBS += $(foreach name,open64 write close rename link mkdir mkdtemp,-Xlinker --wrap=$(name))

$(BUILD)/examples/%: examples/%.c $(STATIC)
	$(call say,LINK) $(LINK) $(PUBLIC_FLAGS) $^ $(LIBS) -o $@

$(BUILD)/examples/test_parity: private LIBS += -lcmocka

# The executable that loads a backend exports the library's symbols.
$(BUILD)/%.so: %.c $(FLAGS_RECORD)
	$(call say,LINK) $(LINK) $(PUBLIC_FLAGS) -MMD -MP -shared -fPIC $< -lXNNPACK -lm -o $@

$(VENV)/bin/%:
	@echo 'The Python test packages are missing: run `make setup`.' >&2; exit 1

test: test-c test-cli

test-c: $(UNIT_TESTS:%=%.run)

# The programs run in parallel under -j, so each prints its output when it ends.
.PHONY: $(UNIT_TESTS:%=%.run)
$(UNIT_TESTS:%=%.run): %.run: %
	@$(RUN) $< > $<.log 2>&1; status=$$?; cat $<.log; exit $$status

# Runs after the C tests if both are requested, so that their output is not interleaved.
test-cli: all $(EXAMPLES) $(BACKENDS) $(BUILD)/tools/simulate $(BUILD)/tools/apply_rewrite $(VENV)/bin/pytest | $(if $(filter test,$(MAKECMDGOALS)),test-c)
	NNPARITY_BUILD=$(BUILD) NNPARITY_OPENBLAS_ROOT=$(abspath $(VENV))/openblas $(VENV)/bin/pytest -q -n auto --dist loadfile

test-zoo: all $(VENV)/bin/pytest
	NNPARITY_BUILD=$(BUILD) $(VENV)/bin/pytest -q -m zoo

test-html: all $(VENV)/bin/pytest
	NNPARITY_BUILD=$(BUILD) $(VENV)/bin/pytest -q -m html

# Installs the requirements file $< in a new environment around $@. $(1) has options for pip.
define create_environment
$(or $(PYTHON),python3) -m venv $(@D)
$(@D)/bin/python -m pip install --quiet --disable-pip-version-check $(1) -r $<
cp $< $@
endef

METRICS_VENV := $(BUILD)/metrics-venv

$(METRICS_VENV)/requirements.txt: test/requirements-metrics.txt
	$(call create_environment,--no-compile)

.PHONY: test-metrics
test-metrics: all $(METRICS_VENV)/requirements.txt
	NNPARITY_BUILD=$(BUILD) $(METRICS_VENV)/bin/pytest -q -m metrics test/tasks/test_metrics_against_scikit_learn.py

include test/toolchains/toolchains.mk

# PyTorch is large, so the exporters use a separate environment.
HUB := $(BUILD)/hub

$(HUB)/venv/requirements.txt: test/requirements-hub.txt
	$(call create_environment,--no-compile)

test-hub: all $(VENV)/bin/pytest $(HUB)/venv/requirements.txt
	$(HUB)/venv/bin/python test/tools/hub.py $(HUB)/models
	NNPARITY_BUILD=$(BUILD) $(VENV)/bin/pytest -q -m hub

test-models: all $(BUILD)/tools/simulate $(VENV)/bin/pytest
	@test -f '$(MODELS)/manifest.json' -a -d '$(PICTURES)' || \
	{ echo 'Usage: make test-models MODELS=DIR PICTURES=DIR, with a manifest.json in MODELS.' >&2; exit 1; }
	NNPARITY_BUILD=$(BUILD) NNPARITY_MODELS='$(MODELS)' NNPARITY_PICTURES='$(PICTURES)' $(VENV)/bin/pytest -q -m models

$(TOOLS): $(BUILD)/tools/%: $(BUILD)/obj/test/tools/%.o $(LIB_OBJECTS)
	$(call say,LINK) $(LINK) $^ $(LIBS) -o $@

# The expected page: the existing text up to the marker, followed by the operator registry's table.
$(BUILD)/docs/operators.md: docs/operators.md $(BUILD)/tools/operator_table
	$(call say,GEN ) sed '/^<!-- `make docs`/q' $< > $@ && $(BUILD)/tools/operator_table >> $@

docs: $(BUILD)/docs/operators.md
	@cp $< docs/operators.md

test-docs: $(BUILD)/docs/operators.md
	@diff docs/operators.md $< || { echo 'docs/operators.md is stale: run `make docs`.' >&2; exit 1; }

# Polygraphy and LiteRT use separate environments. The zoo takes 660 MB.
BENCH := $(BUILD)/bench

$(BENCH)/venv/requirements.txt: test/requirements-bench.txt
	$(call create_environment)

$(BENCH)/zoo: | $(VENV)/bin/pytest
	$(VENV)/bin/python test/tools/zoo.py $@.new && mv $@.new $@

# MODELS, PICTURES and TASNET are directories of files that are not in the repository.
bench: all $(BENCH)/zoo $(if $(filter polygraphy,$(PARTS)),$(BENCH)/venv/requirements.txt) \
       $(if $(filter litert,$(or $(PARTS),litert)),$(BUILD)/toolchains/litert/requirements.txt)
	$(VENV)/bin/python test/tools/bench.py --cli $(CLI) --zoo $(BENCH)/zoo \
	    --litert-python $(BUILD)/toolchains/litert/bin/python --polygraphy $(BENCH)/venv/bin/polygraphy \
	    --models '$(MODELS)' --pictures '$(PICTURES)' --tasnet '$(TASNET)' --parts $(PARTS)

# -Og compiles a third faster than -O1, and -g1 has the line tables that stack traces need.
SANITIZE_VARIABLES := BUILD=$(BUILD)/sanitize SANITIZE=address,undefined CFLAGS='-Og -g1'

sanitize-build:
	@$(MAKE) --no-print-directory $(SANITIZE_VARIABLES) $(UNIT_TESTS:$(BUILD)/%=$(BUILD)/sanitize/%)

sanitize:
	@$(MAKE) --no-print-directory $(SANITIZE_VARIABLES) test-c

# Line coverage of lib/ by the default tests. The install tests are excluded: they would need gcov.
coverage: $(VENV)/bin/pytest
	@find $(BUILD)/coverage -name '*.gcda' -delete 2>/dev/null || true
	@PYTEST_ADDOPTS='--ignore test/api/test_install.py' \
	$(MAKE) --no-print-directory BUILD=$(BUILD)/coverage CFLAGS='-O1 -g1 --coverage' test
	gcovr --filter lib/ --gcov-ignore-parse-errors --print-summary --fail-under-line 90 \
	    --output $(BUILD)/coverage/lines.txt $(BUILD)/coverage/obj/lib

# Exhaustive runs of two tests that by default run only a subset of their cases.
.PHONY: test-faults test-threads
test-faults:
	@$(MAKE) --no-print-directory $(SANITIZE_VARIABLES) $(BUILD)/sanitize/test/test_faults
	NNPARITY_EXHAUSTIVE=1 $(BUILD)/sanitize/test/test_faults

test-threads:
	@$(MAKE) --no-print-directory BUILD=$(BUILD)/threads SANITIZE=thread CFLAGS='-O1 -g' $(BUILD)/threads/test/test_threads
	NNPARITY_EXHAUSTIVE=1 $(BUILD)/threads/test/test_threads

C_FILES := $(filter-out test/released-%,$(wildcard abi/*.c include/*/*.h lib/*/*.[ch] lib/*/*/*.[ch] lib/*/*/*/*.[ch] cli/*.[ch] examples/*.c examples/*/*.c test/*/*.[ch]))
TIDIED  := $(patsubst %.c,$(BUILD)/tidy/%.ok,$(filter %.c,$(C_FILES)))

# Max states per function for the static analyzer. Clang's default takes 8 times as long.
ANALYZER_NODES ?= 10000

$(BUILD)/tidy/%.ok: %.c .clang-tidy $(filter %.h,$(C_FILES)) $(SCHEMA).h
	$(call say,TIDY) $(CLANG_TIDY) --quiet $< -- -Xclang -analyzer-config -Xclang max-nodes=$(ANALYZER_NODES) \
	    $(if $(filter $(FORMATS_SOURCES),$<),$(FORMATS_FLAGS),$(PRIVATE_FLAGS) -Itest/support) > $@.log 2>&1 && touch $@ || { cat $@.log; exit 1; }

lint: $(VENV)/bin/ruff $(TIDIED)
	@$(CLANG_FORMAT) --dry-run --Werror $(C_FILES)
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy
	$(VENV)/bin/python scripts/check_includes.py

lint-deep:
	@$(MAKE) --no-print-directory BUILD=$(BUILD)/deep ANALYZER_NODES=225000 lint

format: $(VENV)/bin/ruff
	@$(CLANG_FORMAT) -i $(C_FILES)
	$(VENV)/bin/ruff format .

-include $(UNIT_OBJECTS:.o=.d) $(TOOLS:$(BUILD)/%=$(BUILD)/obj/test/%.d) $(BACKENDS:.so=.d)
