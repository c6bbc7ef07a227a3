/*
 * Templates of small models. A template expands to statements, which semicolons separate:
 *
 *     Conv x:1,4,8,10 w:6,4,3,3 pads=1,1,1,1; Relu $0
 *
 *     x:DIMS, px:DIMS   a random input, signed or positive
 *     w:DIMS, pw:DIMS   random weights, signed or positive
 *     f:LIST, i:LIST    a constant vector of float32 or int64; fs: and is: are scalars
 *     $N, x, _          the first output of statement N; the first input again; an omitted input
 *     NAME=VALUE        an attribute: a string if it starts with a letter, a list if it has a
 *                       comma, a float if it has a period, and else an integer
 *     NAME@N=LIST       an attribute before opset N, and the next input from then on
 *     outputs=N         the node's output count
 *
 * {k:A|B|C} is a choice. Choices of the same letter select the same alternative, and may nest. The
 * first alternative is the plainest. A repeated one is drawn more often.
 */
#ifndef NP_JOBS_PROBE_TEMPLATES_H
#define NP_JOBS_PROBE_TEMPLATES_H

#include "graph/feed.h"

constexpr size_t NP_CHOICE_COUNT = 26;

typedef struct np_case_template {
    const char *text;
    size_t case_count; /* the number of draws; all variants of the plainest case are added too */
    int64_t opset;
} np_case_template;

/* Has a zeroed terminator. */
extern const np_case_template np_case_templates[];

/* The index of an alternative for each letter. */
typedef struct np_choices {
    uint8_t indices[NP_CHOICE_COUNT];
} np_choices;

/* Appends the statements. `counts` receives the number of alternatives of each letter that the
 * expansion reaches. An index is taken modulo that number. */
void np_expand_template(np_text *text, const char *template_text, const np_choices *choices,
                        np_choices *counts);

/* Builds the graph of an expansion, and returns it as a feed that has all its inputs. */
nnpar_status np_build_template_feed(nnpar_context *ctx, const char *statements, int64_t opset,
                                    nnpar_feed **out);

#endif
