/* apply_rewrite MODEL REWRITE OUT [nhwc]: applies one rewrite to every node of a matching type,
 * regardless of profiles and causes. Prints the notes, and writes the result if it is equivalent.
 */
#include "transform/rewrites/rewrite.h"
#include "transform/verify/verify.h"

#include <stdio.h>

typedef struct {
    nnpar_graph *original;
    nnpar_graph *rewritten;
    nnpar_graph *channels_last;
    const char **choices;
    np_verification verification;
} rewrite_state;

static nnpar_status apply_rewrite(nnpar_context *ctx, char **argv, rewrite_state *w)
{
    const np_rewrite *rewrite = np_find_rewrite(argv[2]);
    NP_REQUIRE(ctx, rewrite);
    NP_TRY(nnpar_graph_load(ctx, argv[1], &w->original));
    NP_NEW(ctx, w->choices, w->original->node_count);
    for (size_t n = 0; n < w->original->node_count; n++) {
        bool matches_type = np_find_word(rewrite->op_types, w->original->nodes[n]->op_type) >= 0;
        w->choices[n] = matches_type ? rewrite->name : nullptr;
    }
    NP_TRY(np_pass_rewrite(ctx, w->original, &(np_rewrite_request){w->choices}, &w->rewritten));
    for (size_t i = 0; i < w->rewritten->note_count; i++) {
        puts(w->rewritten->notes[i].text);
    }
    NP_TRY(argv[4] ? nnpar_pass_layout(ctx, w->rewritten, NNPAR_CHANNELS_LAST, &w->channels_last)
                   : NNPAR_OK);
    const nnpar_graph *result = w->channels_last ? w->channels_last : w->rewritten;
    NP_TRY(np_verify_equivalence(ctx, &(np_verify_request){w->original, result}, &w->verification));
    if (w->verification.equivalence != NNPAR_EQUIVALENT) {
        return NP_FAIL(ctx, NNPAR_MALFORMED, "not equivalent: %s", w->verification.reason);
    }
    return nnpar_graph_save(ctx, result, argv[3], nullptr);
}

int main(int argc, char **argv)
{
    nnpar_context *ctx;
    rewrite_state w = {0};
    if (argc < 4 || nnpar_context_new(nullptr, &ctx) != NNPAR_OK) {
        return 2;
    }
    nnpar_status status = apply_rewrite(ctx, argv, &w);
    if (status != NNPAR_OK) {
        fprintf(stderr, "%s\n", ctx->message);
    }
    np_verification_clear(&w.verification);
    np_free((void *)w.choices);
    nnpar_graph_free(w.channels_last);
    nnpar_graph_free(w.rewritten);
    nnpar_graph_free(w.original);
    nnpar_context_free(ctx);
    return status != NNPAR_OK;
}
