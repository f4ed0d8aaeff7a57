// The libFuzzer entry point, which the mutation test calls too.
#pragma once

#include <stddef.h>
#include <stdint.h>

// Patches `data`, which must be 8-byte aligned, as an ELF file. Aborts if the patcher breaks a promise.
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
