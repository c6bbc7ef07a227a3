/* The GGUF block quantization formats, as ONNX's DequantizePacked defines them. */
#ifndef NP_KERNELS_GGUF_H
#define NP_KERNELS_GGUF_H

#include <stddef.h>
#include <stdint.h>

typedef struct np_gguf_format {
    const char *name;
    size_t block_elements;
    size_t block_bytes;
    /* Element `index` of a block, in float32 arithmetic. */
    float (*decode_element)(const uint8_t *block, unsigned index);
} np_gguf_format;

/* nullptr for an unknown name, and for the IQ1, IQ2 and IQ3 formats, which need codebooks. */
const np_gguf_format *np_find_gguf_format(const char *name);

#endif
