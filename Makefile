# Thin wrappers over CMake. Each target first installs what it lacks: see deploy/setup.sh.
BUILD ?= build
JOBS ?= $(shell nproc)
CMAKE_FLAGS ?=

CONFIGURE = cmake -S . -G Ninja --log-level=WARNING
# Compiling a target's files together reads gRPC's headers once instead of once a file.
UNITY = -DCMAKE_UNITY_BUILD=ON -DCMAKE_UNITY_BUILD_BATCH_SIZE=32
WITH_TESTS = -DKILN_BUILD_TESTS=ON "-DPython_EXECUTABLE=$(CURDIR)/.venv/bin/python"
CTEST = ctest --output-on-failure --no-tests=error --timeout 600 -j$(JOBS)

define BUILD_EVERYTHING
@deploy/setup.sh $@
$(CONFIGURE) -B $(BUILD) $(UNITY) $(WITH_TESTS) -DKILN_BUILD_BENCHMARKS=ON $(CMAKE_FLAGS)
cmake --build $(BUILD) -j$(JOBS)
endef

# Where the build and the daemon find the toolkit that the set-up installs, if it had to.
export PATH := $(CURDIR)/.toolkit/bin:$(PATH)

.PHONY: all demo deb wheel test test-engines test-system lint format sanitize sanitize-address sanitize-thread clean
.NOTPARALLEL:

all:
	@deploy/setup.sh build
	$(CONFIGURE) -B $(BUILD) $(UNITY) -DKILN_BUILD_TESTS=OFF -DKILN_BUILD_BENCHMARKS=OFF $(CMAKE_FLAGS)
	cmake --build $(BUILD) -j$(JOBS)

demo: all
	@examples/demo.sh $(BUILD)/bin

deb: all
	deploy/debian/build.sh $(BUILD) dist

wheel: all
	client/python/build_wheel.sh dist --config-settings cmake.source-dir=client/python/prebuilt \
	  --config-settings "cmake.define.KILN_BUILD=$(abspath $(BUILD))"

test:
	$(BUILD_EVERYTHING)
	$(CTEST) --test-dir $(BUILD) -LE engines

test-engines:
	$(BUILD_EVERYTHING)
	$(CTEST) --test-dir $(BUILD) -L engines

test-system: all
	@deploy/setup.sh $@
	KILN_BUILD=$(BUILD) .venv/bin/python -m pytest -v -rs -p no:cacheprovider tests/system

lint:
	$(BUILD_EVERYTHING)
	.ci/lint $(BUILD) $(JOBS)

format:
	@deploy/setup.sh lint
	.ci/lint --fix

sanitize: sanitize-address sanitize-thread

sanitize-address sanitize-thread: sanitize-%:
	@deploy/setup.sh sanitize
	CC=clang CXX=clang++ $(CONFIGURE) -B $(BUILD)-$* $(UNITY) -DKILN_BUILD_TESTS=ON -DKILN_SANITIZER=$* \
	  -DCMAKE_BUILD_TYPE=Debug -DCMAKE_CXX_FLAGS_DEBUG=-g1 -DKILN_BUILD_BENCHMARKS=OFF
	cmake --build $(BUILD)-$* -j$(JOBS) --target sanitized
	$(CTEST) --test-dir $(BUILD)-$* -L sanitized

clean:
	rm -rf $(BUILD) $(BUILD)-address $(BUILD)-thread
