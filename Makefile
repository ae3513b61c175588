# Needs only git, make and python3: the first run installs the compiler and the libraries into .env/.
# docs/architecture.md lists the checks, and docs/installing.md the packages.
SHARED ?= ../shared
# STATIC=1 builds as for the packages: ONNX, protobuf, Abseil and RE2 are compiled too, and linked statically.
BUILD ?= $(if $(STATIC),build-static,build)
ONNXCUT := $(BUILD)/onnxcut
PYTHON := .env/bin/python
NEWEST := .env-newest/bin/python
# The ONNX Runtime that the tests import reports to its makers otherwise.
export ORT_DISABLE_TELEMETRY := 1
export CCACHE_SLOPPINESS := pch_defines,time_macros
ACTIVATE := PATH="$(CURDIR)/.env/bin:$$PATH"

.PHONY: build demo test lint format accept accept-zoo accept-targets accept-chips test-targets zoo bench clean
.PHONY: accept-batches accept-operators python wheel package sanitize fuzz accept-whole bench-parts bench-scale test-arm
.PHONY: accept-yolo accept-exports zoo-exports accept-language accept-peers
.PHONY: command accept-packages test-libcxx

JOBS ?= $$(nproc)

build: $(BUILD)/build.ninja
	@$(ACTIVATE) cmake --build $(BUILD) --parallel $(JOBS)

# The command and its workers, without the tests and the Python extension.
command: $(BUILD)/build.ninja
	@$(ACTIVATE) cmake --build $(BUILD) --parallel $(JOBS) --target onnxcut

demo: command
	$(ONNXCUT) examples/d2_mask_rcnn.onnx --static -o $(BUILD)/d2_mask_rcnn.static.onnx

# The Python package, laid out as in the wheel, in a folder to put on PYTHONPATH.
SITE := $(abspath $(BUILD))/site

python: build
	$(ACTIVATE) cmake --install $(BUILD) --component python --prefix $(SITE) >/dev/null

# The interpreter that the wheel is for.
FOR ?= python3

wheel: .env/.installed .env-sources/.installed
	rm -rf dist/*.whl build-wheel && $(FOR) -m venv build-wheel/venv
	ONNXCUT_TOOLS=. SKBUILD_BUILD_DIR=build-wheel CMAKE_CXX_COMPILER_LAUNCHER=ccache \
	  build-wheel/venv/bin/pip wheel --no-deps --wheel-dir dist .

ARCHIVE := build-static/archive

package:
	$(MAKE) command STATIC=1 BUILD=build-static
	rm -rf $(ARCHIVE) dist/*.tar.gz && mkdir -p dist
	$(ACTIVATE) cmake --install build-static --component archive --prefix $(ARCHIVE) >/dev/null
	name=$$(ls $(ARCHIVE)) && tar -czf dist/$$name-linux-$$(uname -m).tar.gz --owner=0 --group=0 -C $(ARCHIVE) $$name

# The wheel, the archive and `pip install git+file://` as users get them. Without root, the test on Debian 11 is skipped.
accept-packages: package
	$(MAKE) wheel FOR=$(PYTHON)
	if [ $$(id -u) = 0 ]; then $(MAKE) .env-debian/.installed; fi
	$(ACTIVATE) $(PYTHON) -m pytest --quiet tests/packages

# Clang and libc++, as on macOS. conda-forge's C++ libraries need libstdc++, so this build is static and has no unit tests.
test-libcxx: .env/.installed .env-clang/.installed .env-sources/.installed
	$(WITH_CLANG) cmake --preset libcxx
	$(WITH_CLANG) cmake --build build-libcxx --parallel $(JOBS)
	$(ACTIVATE) ONNXCUT=build-libcxx/onnxcut $(PYTHON) -m pytest --quiet --numprocesses auto tests/cli

test: python demo .env-newest/.installed
	$(ACTIVATE) ctest --test-dir $(BUILD) --output-on-failure --no-tests=error
	$(ACTIVATE) ONNXCUT=$(ONNXCUT) $(PYTHON) -m pytest --quiet --numprocesses auto tests/cli
	ONNXCUT=$(ONNXCUT) $(NEWEST) -m pytest --quiet --numprocesses auto tests/cli/test_cases.py tests/cli/test_newest_opsets.py
	PYTHONPATH=$(SITE) $(PYTHON) -m pytest --quiet --numprocesses auto tests/python

WITH_CLANG := PATH="$(CURDIR)/.env-clang/bin:$(CURDIR)/.env/bin:$$PATH" ASAN_OPTIONS=abort_on_error=1 \
  UBSAN_OPTIONS=abort_on_error=1:print_stacktrace=1 \
  LSAN_OPTIONS="suppressions='$(CURDIR)/tests/fuzz/leaks.txt':print_suppressions=0"
FUZZ_SECONDS ?= 600

sanitize: build-sanitize/build.ninja
	$(WITH_CLANG) cmake --build --preset sanitize --parallel $$(nproc)
	$(WITH_CLANG) ctest --preset sanitize
	$(WITH_CLANG) ONNXCUT=build-sanitize/onnxcut $(PYTHON) -m pytest --quiet --numprocesses auto tests/cli

fuzz: build-sanitize/build.ninja
	$(WITH_CLANG) cmake --build --preset sanitize --parallel $$(nproc)
	$(WITH_CLANG) $(PYTHON) tests/fuzz/run.py build-sanitize $(FUZZ_SECONDS) $(ARGS)

CXX_FILES = $(shell git ls-files '*.cpp' '*.h' 'examples/*.c')

# Clang takes its own precompiled form of this header in place of GCC's.
PRECOMPILED = $(BUILD)/CMakeFiles/onnxcut_base.dir/cmake_pch.hxx

lint: build
	$(ACTIVATE) clang-format --dry-run --Werror $(CXX_FILES)
	$(ACTIVATE) ruff format --check --quiet && $(ACTIVATE) ruff check --quiet
	$(ACTIVATE) scripts/mypy.sh
	$(ACTIVATE) clang++-22 -std=c++20 -O3 -DNDEBUG -fPIC -ffp-contract=off -fno-semantic-interposition -fpch-instantiate-templates -w -x c++-header \
	  $(PRECOMPILED) -o $(PRECOMPILED).pch
	$(ACTIVATE) run-clang-tidy -quiet -hide-progress -p $(BUILD) -extra-arg=-idirafter"$(CURDIR)/.env/include" \
	  /Unity/ $$(git ls-files '*.cpp')

format: python
	PYTHONPATH=$(SITE) $(PYTHON) scripts/python_stub.py python/onnxcut/_core.pyi
	$(ACTIVATE) clang-format -i $(CXX_FILES)
	$(ACTIVATE) ruff format --quiet && $(ACTIVATE) ruff check --quiet --fix

JUDGED := '$(ONNXCUT) {in} -o {out}'
# The cases for ONNX Runtime 1.24. Its Attention gives a masked row the mean of the values, where the standard and 1.32
# give 0, so that case has no right answer there; tests/cases holds the result to the standard's value in both.
OLD_CASES := $(BUILD)/cases

accept: build .env-newest/.installed
	$(NEWEST) -B $(SHARED)/judge/cases.py $(ONNXCUT) $(SHARED)/cases/results $(SHARED)/cases/verify
	rm -rf $(OLD_CASES) && mkdir $(OLD_CASES) && cp $(SHARED)/cases/results/* $(SHARED)/cases/verify/* $(OLD_CASES)
	rm -f $(OLD_CASES)/attention_masked_row.onnxtxt
	$(PYTHON) -B $(SHARED)/judge/cases.py $(ONNXCUT) $(OLD_CASES)
	$(PYTHON) -B $(SHARED)/judge/traps.py $(JUDGED)
	ls $(SHARED)/detectors/*.onnx | xargs -n 5 -P 2 $(PYTHON) -B $(SHARED)/judge/detections.py $(JUDGED)
	ls $(SHARED)/detectors/*.onnx | xargs -n 1 -P 2 $(PYTHON) -B $(SHARED)/judge/detections.py --static $(JUDGED)
	$(PYTHON) -B $(SHARED)/judge/cases.py $(ONNXCUT) $(SHARED)/cases/detectors
	$(PYTHON) -B $(SHARED)/judge/exports.py '$(ONNXCUT) {in} -o {out} --static' $(SHARED)/exports/*.onnx

CONVERT := .env-targets/bin/python -B tests/targets/accept.py --onnxcut $(ONNXCUT)
CONVERTED := PYTHONPATH=tests/judge:tests/cli $(CONVERT)
OPERATORS = PYTHONPATH=tests/judge .env-$(1)/bin/python -B tests/targets/operators.py --onnxcut $(ONNXCUT)

test-targets: build .env-targets/.installed
	$(call OPERATORS,targets) tflite --every 40
	$(CONVERTED) --untimed --images 8 tests/models/tv_retinanet.onnx examples/d2_mask_rcnn.onnx

accept-targets: build .env-targets/.installed .models/heads/yolov8n.onnx
	.env-targets/bin/python -m pip install --quiet 'onnx2tf[tensorflow]'
	ONNXCUT=$(ONNXCUT) .env-targets/bin/python -m pytest --quiet tests/targets
	ONNXCUT=$(ONNXCUT) $(PYTHON) -m pytest --quiet tests/cli/test_family_recipes.py
	for target in openvino tflite tensorrt npu; do \
	  $(PYTHON) -B $(SHARED)/judge/detections.py --static "$(ONNXCUT) {in} -o {out} --target $$target" \
	    $(SHARED)/detectors/*.onnx || exit; done
	$(CONVERTED) --converters litert,tf_converter,openvino,openvino_static $(ARGS) \
	  $(SHARED)/detectors/*.onnx .models/heads/yolov8n.onnx
	$(WITH_JUDGES):tests/cli $(CONVERT) --converters litert $(SHARED)/exports/mmdeploy_coco.onnx

# ONNX's operator tests in each target's own toolchain.
accept-operators: build .env-targets/.installed .env-vendors/.installed
	for target in tflite openvino; do $(call OPERATORS,targets) $$target $(ARGS) || exit; done
	for target in qnn mnn tensorrt tensorrt-rtx; do $(call OPERATORS,vendors) $$target $(ARGS) || exit; done
	ONNXCUT=$(ONNXCUT) .env-vendors/bin/python -m pytest --quiet tests/targets/test_mnn.py

.models/heads/yolov8n.onnx:
	$(MAKE) zoo MODELS="'heads/yolo*'"

WITH_JUDGES := PYTHONPATH=$(abspath $(SHARED))/judge

accept-chips: build .env-chips/.installed .env-targets/.installed .models/trained/yolo26n-pose.onnx
	.env-targets/bin/python -m pip install --quiet 'onnx2tf[tensorflow]'
	$(WITH_JUDGES) .env-chips/bin/python -B tests/chips/operators.py --onnxcut $(ONNXCUT) rknn_int8
	$(WITH_JUDGES) .env-chips/bin/python -B tests/chips/operators.py --onnxcut $(ONNXCUT) ncnn
	$(WITH_JUDGES) .env-targets/bin/python -B tests/chips/operators.py --onnxcut $(ONNXCUT) vela_int8
	$(WITH_JUDGES) .env-chips/bin/python -B tests/chips/rockchip.py $(ONNXCUT) .models/trained/yolo11n.onnx
	$(WITH_JUDGES) .env-chips/bin/python -B tests/chips/accept.py --onnxcut $(ONNXCUT) $(ARGS) \
	  $(SHARED)/detectors/*.onnx .models/trained/*.onnx

ONE_STAGE = $(wildcard $(SHARED)/detectors/*_retinanet.onnx $(SHARED)/detectors/tv_fcos.onnx $(SHARED)/detectors/tv_ssd*.onnx)
ON_QNN = .env-vendors/bin/python -B $(SHARED)/judge/chips.py --runtime qnn '$(ONNXCUT) {in} -o {out} --target $(1)'

# Whole detectors, and networks that pass rank 4, in the vendors' compilers.
accept-whole: build .env-vendors/.installed .env-chips/.installed .models/backbones/swin.onnx
	$(call ON_QNN,qnn) $(SHARED)/detectors/*.onnx
	$(call ON_QNN,npu) $(ONE_STAGE) $(SHARED)/detectors/d2_faster_rcnn.onnx
	for target in tensorrt-rtx npu; do $(WITH_JUDGES) .env-vendors/bin/python -B tests/chips/whole.py $(ONNXCUT) rtx $$target \
	  $(SHARED)/detectors/*.onnx || exit; done
	$(WITH_JUDGES) .env-chips/bin/python -B tests/chips/whole.py $(ONNXCUT) rknn npu $(ONE_STAGE)
	$(WITH_JUDGES) .env-chips/bin/python -B tests/chips/backbones.py $(ONNXCUT) .models/backbones/*.onnx

BATCHES = $(WITH_JUDGES) $(1)/bin/python -B tests/chips/batches.py $(ONNXCUT) $(2) $(SHARED)/exports/*_dynbatch.onnx $(SHARED)/detectors/*.onnx

accept-batches: build .env-targets/.installed .env-vendors/.installed
	$(call BATCHES,.env,onnxruntime)
	$(call BATCHES,.env-targets,openvino)
	$(call BATCHES,.env-vendors,tensorrt-rtx)

.models/backbones/swin.onnx:
	$(MAKE) zoo MODELS="'backbones/*'"

.models/trained/yolo26n-pose.onnx:
	$(MAKE) zoo MODELS="'trained/*'"

# The YOLO recipes and letterboxing against Ultralytics' and YOLOX's own code.
accept-yolo: build
	$(MAKE) zoo MODELS="'heads/yolo*' 'other/yolo*' 'trained/*'"
	PYTHONPATH=tests/judge:tests/cli:. .env-zoo/bin/python -B tests/yolo/accept.py --onnxcut $(ONNXCUT) \
	  .models/heads/yolov8*.onnx .models/heads/yolo26*.onnx .models/other/yolo*.onnx .models/trained/*.onnx

# Other exporters' detectors in the converters. onnx2tf takes minutes for each of the two with long loops.
accept-exports: build zoo-exports .env-targets/.installed
	$(PYTHON) -B $(SHARED)/judge/exports.py '$(ONNXCUT) {in} -o {out} --static' .models/exports/*.onnx
	$(WITH_JUDGES) .env-targets/bin/python -B tests/targets/openvino_exports.py '$(ONNXCUT) {in} -o {out} --target openvino' \
	  $(SHARED)/exports/*.onnx .models/exports/*.onnx
	.env-targets/bin/python -B $(SHARED)/judge/exports.py --runtime litert '$(ONNXCUT) {in} -o {out} --target tflite' \
	  $(SHARED)/exports/*.onnx

zoo-exports: .env-exporters/.installed
	$(MAKE) zoo MODELS="'exports/*'"
	.env-exporters/bin/python -m bench.zoo.converted.make
	cp bench/zoo/exports.json .models/exports/index.json

PEERS = PYTHONPATH=$(SITE):$(CURDIR)/tests/python .env-$(1)/bin/python -B tests/peers/accept.py

# Real exporters with onnxcut in the place of onnxslim and onnxsim, and the manual's calls beside the peers' own.
accept-peers: python .env-zoo/.installed .env-language/.installed .env-targets/.installed
	.env-zoo/bin/python -m pip install --quiet --no-deps -r bench/zoo/without-dependencies.txt onnx-graphsurgeon==0.6.1
	.env-targets/bin/python -m pip install --quiet 'onnx2tf[tensorflow]'
	$(call PEERS,zoo) manual
	$(call PEERS,zoo) ultralytics
	$(call PEERS,language) optimum
	$(call PEERS,targets) onnx2tf

# Real language and speech models from the Hugging Face hub, decoded greedily after each edit.
LANGUAGE_MODELS ?= .models/language

accept-language: build .env-language/.installed
	.env-language/bin/python -B bench/zoo/language/make.py $(LANGUAGE_MODELS)
	PYTHONPATH=bench .env-language/bin/python -B tests/language/accept.py $(ONNXCUT) $(LANGUAGE_MODELS) $(ARGS)
	LD_LIBRARY_PATH=.env-language/lib .env-language/bin/python -B tests/language/fusions.py $(ONNXCUT) $(LANGUAGE_MODELS)

# The zoo's further detectors too, and all of them with other names and another order of nodes.
accept-zoo: build zoo
	$(PYTHON) -B tests/judge/detections.py --static $(JUDGED) .models/detectors/*.onnx
	$(PYTHON) -B tests/judge/detections.py --static '$(PYTHON) -B tests/judge/scramble.py $(ONNXCUT) {in} -o {out}' \
	  $(wildcard $(SHARED)/detectors/*.onnx) .models/detectors/*.onnx

zoo: .env-zoo/.installed
	.env-zoo/bin/python -m pip install --quiet --no-deps -r bench/zoo/without-dependencies.txt
	.env-zoo/bin/python -m bench.zoo.make $(MODELS)

bench: python .env-bench/.installed
	.env-bench/bin/python bench/run.py --onnxcut $(ONNXCUT) $(ARGS)
	PYTHONPATH=$(SITE) .env-bench/bin/python bench/calls.py --onnxcut $(ONNXCUT)

bench-parts: build
	$(ACTIVATE) PYTHONPATH=tests/judge $(PYTHON) -B bench/parts.py $(ONNXCUT) $(SHARED)/detectors/*.onnx
	$(ACTIVATE) $(PYTHON) -B $(SHARED)/judge/tail_speed.py $(ONNXCUT)

# The tests of the generated C on 32-bit Arm. This alone needs root, for Debian's cross-compiler and emulator.
test-arm: build
	{ command -v arm-linux-gnueabihf-gcc && command -v qemu-arm; } || \
	  { apt-get update && apt-get install -y gcc-arm-linux-gnueabihf libc6-dev-armhf-cross qemu-user; }
	$(ACTIVATE) ONNXCUT=$(ONNXCUT) ONNXCUT_CC='arm-linux-gnueabihf-gcc -O3 -static -mfpu=neon' ONNXCUT_EMULATOR=qemu-arm \
	  $(PYTHON) -m pytest --quiet --numprocesses auto tests/cli/test_c_operators.py tests/cli/test_c_detectors.py

bench-scale: build .env-bench/.installed
	.env-bench/bin/python bench/scale.py --onnxcut $(ONNXCUT) $(ARGS)

clean:
	rm -rf $(BUILD)

# A new environment's headers keep their old dates, so Ninja would not see that they have changed.
$(BUILD)/build.ninja: .env/.installed $(if $(STATIC),.env-sources/.installed)
	@[ ! -f $@ ] || $(ACTIVATE) ninja -C $(BUILD) -t clean >/dev/null
	$(ACTIVATE) cmake -S . -B $(BUILD) -G Ninja -DCMAKE_BUILD_TYPE=Release -DCMAKE_PREFIX_PATH="$(CURDIR)/.env" \
	  -DCMAKE_CXX_COMPILER=g++ -DCMAKE_CXX_COMPILER_LAUNCHER=ccache -DCMAKE_LINKER_TYPE=MOLD \
	  -DONNXCUT_PYTHON=ON -DPython_EXECUTABLE="$(CURDIR)/$(PYTHON)" \
	  $(if $(STATIC),-DONNXCUT_SOURCES="$(CURDIR)/.env-sources" -DONNXCUT_TESTS=OFF)

build-sanitize/build.ninja: .env/.installed .env-clang/.installed
	$(WITH_CLANG) cmake --preset sanitize

.env-installer/.installed:
	python3 -m venv $(@D)
	$(@D)/bin/pip install --quiet py-rattler==0.30.0 pyyaml==6.0.5
	touch $@

define install_environment
.env-installer/bin/python scripts/install_env.py $< $(@D)
touch $@
endef

.env/.installed: environment.yml | .env-installer/.installed
	$(install_environment)

.env-sources/.installed: scripts/fetch_sources.py | .env/.installed
	$(ACTIVATE) $(PYTHON) $< $(@D)
	touch $@

# Debian 11, whose own Python is too old, with another in /opt/python.
.env-debian/.installed: tests/packages/environment.yml | .env-installer/.installed
	command -v debootstrap || { apt-get update && apt-get install -y debootstrap; }
	[ -f $(@D)/etc/debian_version ] || debootstrap --variant=minbase bullseye $(@D) >/dev/null
	.env-installer/bin/python scripts/install_env.py $< $(@D)/opt/python
	touch $@

.env-newest/.installed: tests/newest/environment.yml | .env-installer/.installed
	$(install_environment)

.env-zoo/.installed: bench/zoo/environment.yml | .env-installer/.installed
	$(install_environment)

.env-exporters/.installed: bench/zoo/converted/environment.yml | .env-installer/.installed
	$(install_environment)

.env-language/.installed: bench/zoo/language/environment.yml | .env-installer/.installed
	$(install_environment)

.env-bench/.installed: bench/environment.yml | .env-installer/.installed
	$(install_environment)

.env-targets/.installed: tests/targets/environment.yml | .env-installer/.installed
	$(install_environment)

.env-vendors/.installed: tests/targets/vendors/environment.yml tests/targets/vendors/without-dependencies.txt | .env-installer/.installed
	.env-installer/bin/python scripts/install_env.py $< $(@D)
	$(@D)/bin/python -m pip install --quiet --no-deps -r tests/targets/vendors/without-dependencies.txt
	touch $@

.env-clang/.installed: tests/fuzz/environment.yml | .env-installer/.installed
	$(install_environment)

.env-chips/.installed: tests/chips/environment.yml tests/chips/without-dependencies.txt | .env-installer/.installed
	.env-installer/bin/python scripts/install_env.py $< $(@D)
	$(@D)/bin/python -m pip install --quiet --no-deps -r tests/chips/without-dependencies.txt
	touch $@
