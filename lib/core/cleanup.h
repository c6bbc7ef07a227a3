/* Releases a local variable when it goes out of scope. Initialize the variable where it is
 * declared, and don't use these across setjmp().
 *
 *     NP_AUTO_FREE float *row = nullptr;             np_free()
 *     NP_AUTO(tensor) *copy = nullptr;               nnpar_tensor_free()
 *     NP_CLEANUP(np_arena_clear) np_arena arena = {};
 */
#ifndef NP_CORE_CLEANUP_H
#define NP_CORE_CLEANUP_H

#include "core/memory.h"

#include <nnparity/nnparity.h>

#include <string.h>

#define NP_CLEANUP(function) [[gnu::cleanup(function)]]
#define NP_AUTO_FREE NP_CLEANUP(np_cleanup_memory)
#define NP_AUTO(type) NP_CLEANUP(np_cleanup_##type) nnpar_##type

/* Returns `pointer` and clears it, which transfers ownership out of the scope. */
#define NP_STEAL(pointer) ((typeof(pointer))np_steal_pointer(&(pointer)))

static inline void *np_steal_pointer(void *variable)
{
    void *pointer;
    memcpy(&pointer, variable, sizeof pointer);
    memset(variable, 0, sizeof pointer);
    return pointer;
}

static inline void np_cleanup_memory(void *variable)
{
    np_free(np_steal_pointer(variable));
}

#define NP_DEFINE_CLEANUP(type)                                 \
    static inline void np_cleanup_##type(nnpar_##type **object) \
    {                                                           \
        nnpar_##type##_free(*object);                           \
    }

NP_DEFINE_CLEANUP(assessment)
NP_DEFINE_CLEANUP(backend)
NP_DEFINE_CLEANUP(builder)
NP_DEFINE_CLEANUP(comparison)
NP_DEFINE_CLEANUP(conversion)
NP_DEFINE_CLEANUP(dump)
NP_DEFINE_CLEANUP(dump_writer)
NP_DEFINE_CLEANUP(feed)
NP_DEFINE_CLEANUP(graph)
NP_DEFINE_CLEANUP(session)
NP_DEFINE_CLEANUP(shapes)
NP_DEFINE_CLEANUP(statistics)
NP_DEFINE_CLEANUP(tensor)

#endif
