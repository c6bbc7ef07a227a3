/* Defines the libFuzzer entry points. The FUZZ_TARGET environment variable selects the target. */
#include "harness.h"

#include <stdio.h>
#include <stdlib.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t capacity, unsigned seed);
size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t capacity);

static fuzz_target *get_selected_target(void)
{
    fuzz_target *target = fuzz_find_target(getenv("FUZZ_TARGET"));
    if (!target) {
        fputs("FUZZ_TARGET must be the NAME of a test/fuzz/fuzz_NAME.c\n", stderr);
        exit(EXIT_FAILURE);
    }
    return target;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    (void)fuzz_run_target(get_selected_target(), data, size);
    return 0;
}

/* Byte-level mutations rarely leave a model parseable, so 7 of 8 mutations are field-level. */
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t capacity, unsigned seed)
{
    bool by_field = get_selected_target() == fuzz_model && seed % 8 != 0;
    size_t mutated_size = by_field ? fuzz_mutate_proto(data, size, capacity, seed) : 0;
    return mutated_size > 0 ? mutated_size : LLVMFuzzerMutate(data, size, capacity);
}
