/* Writes heatmaps as JSON. Cells are little-endian float32 in base64, which preserves NaN and Inf.
 */
#include "report/page.h"

#include <math.h>
#include <string.h>

static const char *const side_keys[NP_SIDES] = {"reference", "target"};

/* `cells` are floats, or else 16-bit classes. */
static uint8_t get_cell_byte(const void *cells, size_t cell_size, size_t index)
{
    uint32_t word;
    if (cell_size == sizeof word) {
        memcpy(&word, (const float *)cells + index / cell_size, sizeof word);
    } else {
        word = ((const uint16_t *)cells)[index / cell_size];
    }
    return (uint8_t)(word >> 8 * (index % cell_size));
}

void np_json_write_cells(np_json *json, const char *key, size_t count, const void *cells,
                         size_t cell_size)
{
    static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    size_t size = count * cell_size;
    np_json_write_key(json, key);
    np_text_append(json->text, "\"", 1);
    for (size_t offset = 0; offset < size; offset += 3) {
        uint32_t group = 0;
        char encoded[] = "====";
        for (size_t i = 0; i < 3; i++) {
            group =
                group << 8 | (offset + i < size ? get_cell_byte(cells, cell_size, offset + i) : 0);
        }
        for (size_t i = 0; i < 4 && offset + i <= size; i++) {
            encoded[i] = digits[group >> (18 - 6 * i) & 63];
        }
        np_text_append(json->text, encoded, 4);
    }
    np_text_append(json->text, "\"", 1);
}

static void write_raster(np_json *json, const np_raster *raster)
{
    np_json_write_int(json, "rows", (int64_t)raster->rows);
    np_json_write_int(json, "columns", (int64_t)raster->columns);
    np_json_write_int(json, "block_rows", (int64_t)raster->block_rows);
    np_json_write_int(json, "block_columns", (int64_t)raster->block_columns);
}

static void write_histogram(np_json *json, const np_histogram *histogram)
{
    np_json_open(json, "histogram", '{');
    np_json_write_double(json, "lowest", histogram->min);
    np_json_write_double(json, "highest", histogram->max);
    for (size_t side = 0; side < NP_SIDES; side++) {
        np_json_open(json, side_keys[side], '{');
        np_json_write_int(json, "nonfinite", (int64_t)histogram->nonfinite[side]);
        np_json_open(json, "counts", '[');
        for (size_t bin = 0; bin < NP_BINS; bin++) {
            np_json_write_int(json, nullptr, (int64_t)histogram->counts[side][bin]);
        }
        np_json_close(json, ']');
        np_json_close(json, '}');
    }
    if (histogram->quantization_range.scale > 0) {
        np_json_open(json, "grid", '{');
        np_json_write_double(json, "step", histogram->quantization_range.scale);
        np_json_write_double(json, "lowest", histogram->quantization_range.min);
        np_json_write_double(json, "highest", histogram->quantization_range.max);
        np_json_close(json, '}');
    }
    np_json_close(json, '}');
}

static void write_planes(np_json *json, const np_heatmap *heatmap)
{
    np_json_open(json, "planes", '[');
    for (const np_plane *plane = heatmap->planes; plane < heatmap->planes + heatmap->plane_count;
         plane++) {
        np_json_open(json, nullptr, '{');
        np_json_write_int(json, "index", (int64_t)plane->index);
        np_json_write_double(json, "error", plane->error);
        for (size_t side = 0; side < NP_SIDES; side++) {
            const np_raster *raster = &heatmap->rasters[side];
            np_json_write_cells(json, side_keys[side], raster->rows * raster->columns,
                                plane->cells[side], sizeof(float));
        }
        write_histogram(json, &plane->histogram);
        np_json_close(json, '}');
    }
    np_json_close(json, ']');
    np_json_write_int(json, "planes_per_bar", (int64_t)heatmap->planes_per_bar);
    np_json_open(json, "bars", '[');
    for (size_t i = 0; i < heatmap->bar_count; i++) {
        np_json_write_double(json, nullptr, heatmap->bars[i]);
    }
    np_json_close(json, ']');
}

static void write_classes(np_json *json, const np_class_map *map)
{
    np_json_open(json, "classes", '{');
    write_raster(json, &map->raster);
    np_json_write_int(json, "positions", (int64_t)map->position_count);
    np_json_write_int(json, "changed", (int64_t)map->changed_count);
    for (size_t side = 0; side < NP_SIDES; side++) {
        np_json_write_cells(json, side_keys[side], map->raster.rows * map->raster.columns,
                            map->cells[side], sizeof(uint16_t));
    }
    np_json_close(json, '}');
}

static void write_heatmap(np_json *json, const char *role, const np_heatmap *heatmap)
{
    np_json_open(json, nullptr, '{');
    np_json_write_string(json, "role", role);
    np_json_write_string(json, "tensor", heatmap->value->name);
    np_json_write_int(json, "sample", (int64_t)heatmap->sample);
    np_json_write_bool(json, "comparable", heatmap->comparable);
    for (size_t side = 0; side < NP_SIDES; side++) {
        np_json_open(json, side_keys[side], '{');
        np_json_write_shape(json, "shape", &heatmap->shapes[side]);
        np_json_write_int(json, "leading_axes", heatmap->stacks[side].leading_axes);
        write_raster(json, &heatmap->rasters[side]);
        np_json_close(json, '}');
    }
    write_planes(json, heatmap);
    write_histogram(json, &heatmap->histogram);
    if (heatmap->classes.raster.rows > 0) {
        write_classes(json, &heatmap->classes);
    }
    np_json_close(json, '}');
}

void np_json_write_heatmaps(np_json *json, const np_snapshot_set *snapshots)
{
    static const char *const roles[NP_ROLE_COUNT] = {"culprit", "output", "noisiest"};
    const char *hidden_names[(size_t)NP_ROLE_COUNT * NP_MAX_HEATMAPS_PER_ROLE];
    size_t hidden_count = 0;
    np_json_open(json, "pictures", '[');
    for (size_t role = 0; role < NP_ROLE_COUNT; role++) {
        for (size_t i = 0; i < NP_MAX_HEATMAPS_PER_ROLE && snapshots->heatmaps[role][i]; i++) {
            const np_heatmap *heatmap = snapshots->heatmaps[role][i];
            if (np_json_is_tensor_redacted(json, heatmap->value->name)) {
                hidden_names[hidden_count++] = heatmap->value->name;
            } else {
                write_heatmap(json, roles[role], heatmap);
            }
        }
    }
    np_json_close(json, ']');
    np_json_open(json, "redacted_heatmaps", '[');
    for (size_t i = 0; i < hidden_count; i++) {
        np_json_write_string(json, nullptr, hidden_names[i]);
    }
    np_json_close(json, ']');
}
