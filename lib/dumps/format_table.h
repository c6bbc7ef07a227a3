/* The table of dump formats. It declares no symbol, so libnnparity-formats can expand it too. */
#ifndef NP_DUMPS_FORMAT_TABLE_H
#define NP_DUMPS_FORMAT_TABLE_H

/* ROW(format, extension, is_sample): an np_dump_format, the extension of its files or nullptr, and
 * whether such a file counts as a sample in a directory of samples. Rows apply in order: the first
 * matching extension wins, and earlier layouts select their files first. */
// clang-format off
#define NP_DUMP_FORMATS(ROW)                              \
    ROW(np_npy_format,              ".npy",        true)  \
    ROW(np_npz_format,              ".npz",        true)  \
    ROW(np_tensor_proto_format,     ".pb",         true)  \
    ROW(np_openvino_blob_format,    ".ieb",        false) \
    ROW(np_tidl_trace_format,       ".y",          false) \
    ROW(np_rknn_snapshot_format,    nullptr,       false) \
    ROW(np_sample_directory_format, nullptr,       false) \
    ROW(np_tpu_mlir_format,         nullptr,       false) \
    ROW(np_qualcomm_native_format,  "_native.raw", true)  \
    ROW(np_raw_format,              ".raw",        true)  \
    ROW(np_bin_format,              ".bin",        true)  \
    ROW(np_qualcomm_metadata_format, nullptr,      false) \
    ROW(np_raw_directory_format,    nullptr,       false) \
    ROW(np_text_directory_format,   nullptr,       false)
// clang-format on

/* Each library has its own test for a suffix, which ignores case. */
typedef bool np_suffix_test(const char *path, const char *suffix);

static inline bool np_is_archive_path(const char *path, np_suffix_test *has_suffix)
{
    return has_suffix(path, ".npz") || has_suffix(path, ".zip");
}

#endif
