/* Decodes the GGUF block quantization formats. */
#include "kernels/gguf.h"

#include "core/context.h"
#include "core/float16.h"

#include <math.h>
#include <string.h>

static float load_half(const uint8_t *bytes)
{
    return (float)np_decode_float16((uint16_t)(bytes[0] | bytes[1] << 8));
}

/* Field `index`, of `bits` bits. Each run of `run_bytes` bytes holds the lowest field of all its
 * bytes first, then the next field of all of them, and so on. */
static int load_field(const uint8_t *bytes, unsigned bits, unsigned run_bytes, unsigned index)
{
    unsigned run_fields = run_bytes * 8 / bits;
    unsigned byte = bytes[index / run_fields * run_bytes + index % run_bytes];
    return (int)(byte >> (index % run_fields / run_bytes * bits) & ((1U << bits) - 1));
}

/* 32 high bits, then 32 low nibbles. */
static int load_five_bits(const uint8_t *bytes, unsigned index)
{
    return load_field(bytes, 1, 1, index) << 4 | load_field(bytes + 4, 4, 16, index);
}

static float decode_q1_0(const uint8_t *block, unsigned index)
{
    return load_field(block + 2, 1, 1, index) ? load_half(block) : -load_half(block);
}

static float decode_q2_0(const uint8_t *block, unsigned index)
{
    return load_half(block) * (float)(load_field(block + 2, 2, 1, index) - 1);
}

static float decode_q4_0(const uint8_t *block, unsigned index)
{
    return load_half(block) * (float)(load_field(block + 2, 4, 16, index) - 8);
}

static float decode_q4_1(const uint8_t *block, unsigned index)
{
    return load_half(block) * (float)load_field(block + 4, 4, 16, index) + load_half(block + 2);
}

static float decode_q5_0(const uint8_t *block, unsigned index)
{
    return load_half(block) * (float)(load_five_bits(block + 2, index) - 16);
}

static float decode_q5_1(const uint8_t *block, unsigned index)
{
    return load_half(block) * (float)load_five_bits(block + 4, index) + load_half(block + 2);
}

static float decode_q8_0(const uint8_t *block, unsigned index)
{
    return load_half(block) * (float)(int8_t)block[2 + index];
}

static float decode_q8_1(const uint8_t *block, unsigned index)
{
    return load_half(block) * (float)(int8_t)block[4 + index];
}

static float decode_q2_k(const uint8_t *block, unsigned index)
{
    int scales = block[index / 16];
    float scale = load_half(block + 80) * (float)(scales & 15);
    float minimum = load_half(block + 82) * (float)(scales >> 4);
    return scale * (float)load_field(block + 16, 2, 32, index) - minimum;
}

static float decode_q3_k(const uint8_t *block, unsigned index)
{
    int scale =
        load_field(block + 104, 2, 4, index / 16) << 4 | load_field(block + 96, 4, 8, index / 16);
    int code = load_field(block, 1, 32, index) << 2 | load_field(block + 32, 2, 32, index);
    return load_half(block + 108) * (float)(scale - 32) * (float)(code - 4);
}

/* Q4_K and Q5_K have a 6-bit scale (kind 0) and minimum (kind 1) for each 32 elements. */
static float load_k_factor(const uint8_t *block, size_t kind, unsigned group)
{
    int low = block[4 + 4 * kind + group % 4];
    int factor = group < 4 ? low & 63 : (low >> 6) << 4 | (block[8 + group] >> (4 * kind) & 15);
    return load_half(block + 2 * kind) * (float)factor;
}

static float scale_k_code(const uint8_t *block, unsigned index, int code)
{
    return load_k_factor(block, 0, index / 32) * (float)code - load_k_factor(block, 1, index / 32);
}

static float decode_q4_k(const uint8_t *block, unsigned index)
{
    return scale_k_code(block, index, load_field(block + 16, 4, 32, index));
}

static float decode_q5_k(const uint8_t *block, unsigned index)
{
    int code = load_field(block + 16, 1, 32, index) << 4 | load_field(block + 48, 4, 32, index);
    return scale_k_code(block, index, code);
}

static float decode_q6_k(const uint8_t *block, unsigned index)
{
    int code = load_field(block + 128, 2, 32, index) << 4 | load_field(block, 4, 64, index);
    return load_half(block + 208) * (float)(int8_t)block[192 + index / 16] * (float)(code - 32);
}

static float decode_q8_k(const uint8_t *block, unsigned index)
{
    union {
        uint32_t bits;
        float value;
    } scale = {(uint32_t)block[3] << 24 | (uint32_t)(block[2] << 16 | block[1] << 8 | block[0])};
    return scale.value * (float)(int8_t)block[4 + index];
}

static const float iq4_levels[] = {-127, -104, -83, -65, -49, -35, -22, -10,
                                   1,    13,   25,  38,  53,  69,  89,  113};

static float decode_iq4_nl(const uint8_t *block, unsigned index)
{
    return load_half(block) * iq4_levels[load_field(block + 2, 4, 16, index)];
}

static float decode_iq4_xs(const uint8_t *block, unsigned index)
{
    int scale =
        load_field(block + 2, 2, 1, index / 32) << 4 | load_field(block + 4, 4, 1, index / 32);
    return load_half(block) * (float)(scale - 32) * iq4_levels[load_field(block + 8, 4, 16, index)];
}

/* Each byte is a base-3 fraction. The digits are stored in runs of 32, 16 and 4 bytes. */
static float decode_tq1_0(const uint8_t *block, unsigned index)
{
    static const unsigned powers[] = {1, 3, 9, 27, 81};
    static const struct {
        unsigned offset;
        unsigned bytes;
    } runs[] = {{0, 32}, {32, 16}, {48, 4}};
    auto run = runs[(index >= 160) + (index >= 240)];
    unsigned in_run = index - 5 * run.offset;
    unsigned fraction = block[run.offset + in_run % run.bytes] * powers[in_run / run.bytes] & 255;
    return load_half(block + 52) * (float)((int)(fraction * 3 >> 8) - 1);
}

static float decode_tq2_0(const uint8_t *block, unsigned index)
{
    return load_half(block + 64) * (float)(load_field(block, 2, 32, index) - 1);
}

/* Twice the values of E2M1, so the scales below are halved. */
static const float fp4_levels[] = {0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12};

static float decode_mxfp4(const uint8_t *block, unsigned index)
{
    return ldexpf(1, block[0] - 128) * fp4_levels[load_field(block + 1, 4, 16, index)];
}

/* The scales are unsigned E4M3, whose NaN counts as 0. */
static float decode_nvfp4(const uint8_t *block, unsigned index)
{
    int bits = block[index / 16];
    int exponent = bits >> 3 & 15;
    int significand = (bits & 7) + (exponent > 0 ? 8 : 0);
    float scale = bits == 127 ? 0 : ldexpf((float)significand, NP_MAX(exponent, 1) - 11);
    return scale * fp4_levels[load_field(block + 4, 4, 8, index)];
}

static const np_gguf_format formats[] = {
    {"gguf:q1_0", 128, 18, decode_q1_0},    {"gguf:q2_0", 64, 18, decode_q2_0},
    {"gguf:q4_0", 32, 18, decode_q4_0},     {"gguf:q4_1", 32, 20, decode_q4_1},
    {"gguf:q5_0", 32, 22, decode_q5_0},     {"gguf:q5_1", 32, 24, decode_q5_1},
    {"gguf:q8_0", 32, 34, decode_q8_0},     {"gguf:q8_1", 32, 36, decode_q8_1},
    {"gguf:q2_k", 256, 84, decode_q2_k},    {"gguf:q3_k", 256, 110, decode_q3_k},
    {"gguf:q4_k", 256, 144, decode_q4_k},   {"gguf:q5_k", 256, 176, decode_q5_k},
    {"gguf:q6_k", 256, 210, decode_q6_k},   {"gguf:q8_k", 256, 292, decode_q8_k},
    {"gguf:iq4_nl", 32, 18, decode_iq4_nl}, {"gguf:iq4_xs", 256, 136, decode_iq4_xs},
    {"gguf:tq1_0", 256, 54, decode_tq1_0},  {"gguf:tq2_0", 256, 66, decode_tq2_0},
    {"gguf:mxfp4", 32, 17, decode_mxfp4},   {"gguf:nvfp4", 64, 36, decode_nvfp4},
};

const np_gguf_format *np_find_gguf_format(const char *name)
{
    for (size_t i = 0; i < NP_COUNT(formats); i++) {
        if (strcmp(formats[i].name, name) == 0) {
            return &formats[i];
        }
    }
    return nullptr;
}
