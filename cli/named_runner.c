/* Embeds the scripts of python/nnparity/runners, so that no package needs to be installed. */
#include "named_runner.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

const option runner_python_option = {
    "--runner-python", nullptr, "PATH", OPTION_INPUT_PATH,
    "the Python of the SDK's environment, for a runner that is given by name"};

static const unsigned char arguments_module[] = {
#embed "../python/nnparity/runners/runner_arguments.py" suffix(, )
    0};
static const unsigned char packages_script[] = {
#embed "../python/nnparity/runners/runner_packages.py" suffix(, )
    0};
static const unsigned char hailo_script[] = {
#embed "../python/nnparity/runners/run_hailo.py" suffix(, )
    0};
static const unsigned char iree_script[] = {
#embed "../python/nnparity/runners/run_iree.py" suffix(, )
    0};
static const unsigned char litert_script[] = {
#embed "../python/nnparity/runners/run_litert.py" suffix(, )
    0};
static const unsigned char mnn_script[] = {
#embed "../python/nnparity/runners/run_mnn.py" suffix(, )
    0};
static const unsigned char ncnn_script[] = {
#embed "../python/nnparity/runners/run_ncnn.py" suffix(, )
    0};
static const unsigned char onnxruntime_script[] = {
#embed "../python/nnparity/runners/run_onnxruntime.py" suffix(, )
    0};
static const unsigned char opencv_script[] = {
#embed "../python/nnparity/runners/run_opencv.py" suffix(, )
    0};
static const unsigned char openvino_script[] = {
#embed "../python/nnparity/runners/run_openvino.py" suffix(, )
    0};
static const unsigned char rknn_script[] = {
#embed "../python/nnparity/runners/run_rknn.py" suffix(, )
    0};
static const unsigned char tidl_script[] = {
#embed "../python/nnparity/runners/run_tidl.py" suffix(, )
    0};
static const unsigned char tvm_script[] = {
#embed "../python/nnparity/runners/run_tvm.py" suffix(, )
    0};

struct named_runner {
    const char *name;
    const unsigned char *script;
};

static const named_runner runners[] = {
    {"hailo", hailo_script},   {"iree", iree_script},
    {"litert", litert_script}, {"mnn", mnn_script},
    {"ncnn", ncnn_script},     {"onnxruntime", onnxruntime_script},
    {"opencv", opencv_script}, {"openvino", openvino_script},
    {"rknn", rknn_script},     {"tidl", tidl_script},
    {"tvm", tvm_script}};

static nnpar_status reject_unknown_runner(cli_job *job, const char *value)
{
    char names[256] = "";
    for (size_t i = 0; i < COUNT(runners); i++) {
        snprintf(names + strlen(names), sizeof names - strlen(names), "%s, ", runners[i].name);
    }
    return print_error(job,
                       "--runner is missing {model}, and is no runner's name; expected %sor "
                       "'PROGRAM {model} {input} {output}', got '%s'",
                       names, value);
}

static const char *get_python(const cli_job *job)
{
    const char *python = get_option_value(job, &runner_python_option);
    python = python ? python : getenv("NNPARITY_RUNNER_PYTHON");
    return python && python[0] ? python : "python3";
}

nnpar_status build_named_command(cli_job *job, const char *value, const named_runner **runner,
                                 char ***argv)
{
    size_t name_length = strcspn(value, ":");
    *runner = nullptr;
    for (size_t i = 0; i < COUNT(runners); i++) {
        if (strlen(runners[i].name) == name_length &&
            strncmp(runners[i].name, value, name_length) == 0) {
            *runner = &runners[i];
        }
    }
    TRY(*runner ? NNPAR_OK : reject_unknown_runner(job, value));
    const char *precision = get_option_value(job, &precision_option);
    /* runner_arguments.py parses the device and the precision. */
    const char *arguments[] = {
        get_python(job), "{script}", "{model}", "{input}",
        "{output}",      "--runner", value,     precision ? "--precision" : nullptr,
        precision,       nullptr};
    *argv = malloc(sizeof arguments);
    if (!*argv) {
        return print_error(job, "out of memory");
    }
    memcpy(*argv, arguments, sizeof arguments);
    return NNPAR_OK;
}

nnpar_status write_runner_script(nnpar_context *ctx, const named_runner *runner,
                                 const char *directory)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/runner_arguments.py", directory);
    TRY(nnpar_report_save(ctx, (const char *)arguments_module, path));
    snprintf(path, sizeof path, "%s/" PACKAGES_SCRIPT_NAME, directory);
    TRY(nnpar_report_save(ctx, (const char *)packages_script, path));
    snprintf(path, sizeof path, "%s/" RUNNER_SCRIPT_NAME, directory);
    return nnpar_report_save(ctx, (const char *)runner->script, path);
}
