/* Suggesting commands of the nnparity program: which options they need, and how to format them. */
#ifndef NNPARITY_COMMAND_H
#define NNPARITY_COMMAND_H

#include <nnparity/compare.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef enum nnpar_argument_kind {
    NNPAR_ARGUMENT_LITERAL = 0, /* is only quoted, as for a negative number */
    NNPAR_ARGUMENT_OPTION = 1,
    NNPAR_ARGUMENT_VALUE = 2,     /* of the last option, which must be a long one */
    NNPAR_ARGUMENT_PATH = 3,      /* of a file or a directory */
    NNPAR_ARGUMENT_NEW_PATH = 4,  /* of a file to write; it is numbered if that file exists */
    NNPAR_ARGUMENT_NAMED_PATH = 5 /* a value of the form [NAME=]PATH */
} nnpar_argument_kind;

/* One line that a POSIX shell runs as `nnparity subcommand arguments...`, whatever bytes the
 * arguments hold. `kinds` has an entry for each argument. Release it with nnpar_memory_free(). */
NNPAR_API nnpar_status nnpar_format_command(nnpar_context *ctx, const char *subcommand,
                                            const char *const *arguments,
                                            const nnpar_argument_kind *kinds, size_t count,
                                            char **out);

/* What converting needs in order to fix the proven causes of a comparison. */
typedef struct nnpar_fix_plan {
    size_t size;
    int is_possible;  /* at least one cause can be fixed */
    int needs_shapes; /* the dynamic dimensions must be set to those of the compared sample */
    int needs_approximation; /* only rewrites that change the values apply */
    int is_reducible;        /* the first fault is in a vendor's layer, so a bug report applies */
    int is_repairable;       /* the first cause is one of quantization, so nnpar_repair() applies */
    size_t sample_index;     /* of a sample that shows the first fault */
} nnpar_fix_plan;

/* Tries the rewrites, without running the result. `feed` is a sample that was compared. */
NNPAR_API nnpar_status nnpar_plan_fix(nnpar_context *ctx, const nnpar_feed *feed,
                                      const nnpar_comparison *comparison, nnpar_fix_plan *plan);

#ifdef __cplusplus
}
#endif

#endif
