# Tests with real toolchains, each in its own environment. test/checks.mk includes this.

ENGINE_TESTS := test-ncnn test-opencv test-opencv5 test-openvino test-ort-quantizer test-rknn
.PHONY: $(ENGINE_TESTS) test-hailo test-litert test-runners test-probe

MICROMAMBA     ?= micromamba
ONNX2TF_PYTHON ?= python3.12
RUNNERS        ?= iree litert mnn ncnn opencv openvino rknn tvm

get_environments = $(1:%=$(BUILD)/toolchains/%/requirements.txt)

# --no-deps omits what the tests do not need, such as pnnx's PyTorch and OpenVINO's telemetry.
$(BUILD)/toolchains/%/requirements.txt: test/toolchains/requirements-%.txt
	$(call create_environment,--no-compile $(if $(filter ort-quantizer rknn,$*),,--no-deps))

# onnx2tf requires Python 3.12, and rknn-toolkit2 Python 3.11.
$(call get_environments,onnx2tf): private PYTHON := $(ONNX2TF_PYTHON)

$(call get_environments,opencv5): test/toolchains/requirements-opencv5.txt
	@command -v $(MICROMAMBA) >/dev/null || \
	{ echo '$(MICROMAMBA) not found: install it, or set MICROMAMBA=PATH.' >&2; exit 1; }
	$(MICROMAMBA) create --quiet --yes --prefix $(abspath $(@D)) --override-channels -c conda-forge --file $<
	cp $< $@

# Each runs the case models, by the pytest marker of its name. test-opencv uses Debian's
# python3-opencv 4.6, test-opencv5 conda-forge's build, and test-rknn the simulator.
$(ENGINE_TESTS): test-%: all $(VENV)/bin/pytest
	NNPARITY_BUILD=$(BUILD) $(VENV)/bin/pytest -q -m $(subst -,_,$*)
$(filter-out test-opencv,$(ENGINE_TESTS)): test-%: $(BUILD)/toolchains/%/requirements.txt

# Tests the Hailo importer on the real archives below HAILO_FILES, and skips without them.
test-hailo: all $(VENV)/bin/pytest
	NNPARITY_BUILD=$(BUILD) NNPARITY_HAILO_FILES='$(HAILO_FILES)' $(VENV)/bin/pytest -q -s -m hailo test/vendors/test_hailo_real_files.py

# Tests the TFLite importer against LiteRT's reference kernels, on the tests' own files and on
# those under TFLITE_FILES, if that is set.
test-litert: all $(VENV)/bin/pytest $(call get_environments,litert)
	NNPARITY_BUILD=$(BUILD) TFLITE_FILES='$(abspath $(TFLITE_FILES))' $(VENV)/bin/pytest -q -m litert

# Tests the runners by name.
test-runners: all $(VENV)/bin/pytest $(call get_environments,$(subst litert,onnx2tf,$(filter-out opencv,$(RUNNERS))))
	NNPARITY_BUILD=$(BUILD) $(VENV)/bin/pytest -q -m runners -k 'none$(RUNNERS:%= or %)' test/toolchains

# Probes the mock engine with every case.
test-probe: all $(VENV)/bin/pytest
	NNPARITY_BUILD=$(BUILD) $(VENV)/bin/pytest -q -m probe test/jobs/test_probe.py
