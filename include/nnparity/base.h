/* Version, status codes and API conventions.
 *
 * Errors.    A function that can fail takes a context first and returns a status. After a failure,
 *            nnpar_context_message() returns the reason, and the output pointer is NULL.
 * Ownership. The caller owns objects returned through an output pointer: release them with the
 *            matching _free function, which accepts NULL. A returned pointer is borrowed, and is
 *            valid for the lifetime of its parent object. Objects retain their dependencies, so
 *            they and their context can be freed in any order.
 * Structs.   Zero-initialize a struct, set `size` to its sizeof, then set other fields. Zero always
 *            selects the default. New fields are only appended.
 * Threads.   Graphs, tensors, shapes and comparisons are immutable, and threads may share them. Any
 *            other object, including a context, must be used by one thread at a time.
 *
 * The library never prints, exits or starts a process. */
#ifndef NNPARITY_BASE_H
#define NNPARITY_BASE_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define NNPAR_VERSION "1.1.0"
/* major * 1000000 + minor * 1000 + patch */
#define NNPAR_VERSION_NUMBER 1001000

#if defined(__GNUC__)
#define NNPAR_API __attribute__((visibility("default")))
#else
#define NNPAR_API
#endif

/* In C23 or C++17, define NNPAR_CHECK_STATUS to get a warning for each status that is ignored. */
#ifdef NNPAR_CHECK_STATUS
#define NNPAR_NODISCARD [[nodiscard]]
#else
#define NNPAR_NODISCARD
#endif

typedef enum NNPAR_NODISCARD nnpar_status {
    NNPAR_OK = 0,
    NNPAR_INVALID_ARGUMENT = 1, /* invalid call, or inputs that do not match the model */
    NNPAR_IO_ERROR = 2,
    NNPAR_MALFORMED = 3,   /* a file or graph violates its format specification */
    NNPAR_UNSUPPORTED = 4, /* valid, but not supported by this library */
    NNPAR_OVER_LIMIT = 5,  /* see nnpar_context_set_limit() */
    NNPAR_OUT_OF_MEMORY = 6,
    NNPAR_CANCELLED = 7,
    NNPAR_CALLBACK_FAILED = 8,
    NNPAR_NOTHING_COMPARED = 9, /* no tensor of the dump could be compared with the model */
    NNPAR_FILE_CONFLICT = 10    /* see nnpar_context_guard_files() */
} nnpar_status;

/* Selects the kernel implementation. */
typedef enum nnpar_tier {
    NNPAR_TIER_FAST = 0, /* OpenBLAS, SIMD and fusion */
    NNPAR_TIER_EXACT = 1 /* scalar, accumulates in double; independent of BLAS, CPU and threads */
} nnpar_tier;

/* Returns the run-time library version, which may be newer than NNPAR_VERSION. */
NNPAR_API const char *nnpar_version(void);
NNPAR_API int nnpar_version_number(void);

/* Returns a short name for a status, such as "out of memory". */
NNPAR_API const char *nnpar_status_name(nnpar_status status);

#ifdef __cplusplus
}
#endif

#endif
