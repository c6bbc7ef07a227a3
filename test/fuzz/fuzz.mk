# Builds the fuzzers and the regression replay, which needs no clang. Included by the Makefile.

.PHONY: fuzz

FUZZ_CC ?= clang-22
SECONDS ?= 600

FUZZ_TARGETS := $(patsubst test/fuzz/fuzz_%.c,%,$(wildcard test/fuzz/fuzz_*.c))
FUZZ_SHARED  := $(patsubst %,$(BUILD)/obj/test/fuzz/%.o,harness checks $(FUZZ_TARGETS:%=fuzz_%))
FUZZ_OBJECTS := $(patsubst %,$(BUILD)/obj/test/fuzz/%.o,libfuzzer mutate_proto)
REPLAY_OBJECT := $(BUILD)/obj/test/fuzz/replay.o

$(BUILD)/obj/test/fuzz/checks.o $(BUILD)/tidy/test/fuzz/checks.ok: private PRIVATE_FLAGS += $(call package_flags,libcjson)

$(BUILD)/test/replay: $(REPLAY_OBJECT) $(FUZZ_SHARED) $(LIB_OBJECTS) $(FORMATS_OBJECTS)
	$(call say,LINK) $(LINK) $^ $(FORMATS_LIBS) $(LIBS) -o $@

test-c: $(BUILD)/test/replay

$(BUILD)/fuzzer: $(FUZZ_OBJECTS) $(FUZZ_SHARED) $(LIB_OBJECTS) $(FORMATS_OBJECTS)
	$(call say,LINK) $(LINK) -fsanitize=fuzzer $^ $(FORMATS_LIBS) $(LIBS) -o $@

$(BUILD)/fuzz/seeds.done: test/fuzz/seeds.py test/fuzz/model_seeds.py test/fuzz/hailo_seeds.py test/tools/conformance.py $(VENV)/bin/pytest | all
	$(call say,GEN ) NNPARITY_BUILD=$(BUILD) PYTHONPATH=test/support:test/tools $(VENV)/bin/python $< $(@D)/seeds && touch $@

fuzz: $(BUILD)/fuzz/seeds.done
	@$(MAKE) --no-print-directory BUILD=$(BUILD)/fuzz CC='$(FUZZ_CC)' CFLAGS='-O1 -g1' \
	    SANITIZE=address,undefined,fuzzer-no-link $(BUILD)/fuzz/fuzzer
	@for target in $(or $(TARGETS),$(FUZZ_TARGETS)); do \
	    test/fuzz/run.sh $(BUILD)/fuzz $$target -max_total_time=$(SECONDS) || exit; \
	done

-include $(FUZZ_SHARED:.o=.d) $(FUZZ_OBJECTS:.o=.d) $(REPLAY_OBJECT:.o=.d)
