/* Opens a built-in backend (--target) or loads one from a shared object (--backend). */
#include "calibration.h"

#include <dlfcn.h>
#include <limits.h>
#include <string.h>

const option builtin_backend_option = {
    "--target", nullptr, "NAME", 0,
    "a built-in backend: int8, w8a16, fp16, bf16 and more, or approximately tidl or hailo"};
const option backend_option = {"--backend", nullptr, "LIB.so", OPTION_INPUT_PATH,
                               "a custom backend; see docs/backends.md"};

bool has_backend_option(const cli_job *job)
{
    return get_option_value(job, &builtin_backend_option) || get_option_value(job, &backend_option);
}

/* Never calls dlclose(): the library's threads and wrapped tensors may outlive the backend. */
static nnpar_status load_backend(cli_job *job, const char *path, nnpar_backend **out)
{
    char library_path[PATH_MAX]; /* without a slash, dlopen() would search the system library
                                    directories */
    snprintf(library_path, sizeof library_path, "%s%s", strchr(path, '/') ? "" : "./", path);
    void *library = dlopen(library_path, RTLD_NOW | RTLD_LOCAL);
    if (!library) {
        return print_error(job,
                           "cannot load the backend %s; --backend expects a shared object, and "
                           "--target the name of a built-in backend",
                           dlerror());
    }
    void *symbol = dlsym(library, "nnpar_backend_entry");
    if (!symbol) {
        return print_error(
            job,
            "%s does not export nnpar_backend_entry; declare the function NNPAR_API, and in C++ "
            "extern \"C\" (see docs/backends.md)",
            path);
    }
    nnpar_backend_entry_function *entry;
    memcpy(&entry, &symbol, sizeof entry);
    const nnpar_backend_ops *ops = entry();
    if (!ops) {
        return print_error(
            job, "%s: nnpar_backend_entry() returned NULL; expected a pointer to nnpar_backend_ops",
            path);
    }
    if (nnpar_backend_new(job->ctx, ops, out) != NNPAR_OK) {
        return print_error(job, "%s: %s", path, nnpar_context_message(job->ctx));
    }
    return NNPAR_OK;
}

nnpar_status open_backend(cli_job *job, nnpar_backend **out)
{
    const char *name = get_option_value(job, &builtin_backend_option);
    const char *path = get_option_value(job, &backend_option);
    if (!name == !path) {
        return print_error(
            job, "expected either --target NAME, such as int8, or --backend LIB.so, got %s",
            name ? "both" : "neither");
    }
    return name ? nnpar_backend_open(job->ctx, name, out) : load_backend(job, path, out);
}
