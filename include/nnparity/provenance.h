/*
 * The node attributes that relate an imported graph (see formats.h) to the vendor's file. Read them
 * with nnpar_node_find_attribute(). As in ONNX, operators ignore attributes that start with "__".
 *
 * A vendor's layer becomes one or more nodes. The outputs of its final nodes have the names of the
 * vendor's tensors. Its other nodes are helpers, whose outputs are not tensors of the file.
 */
#ifndef NNPARITY_PROVENANCE_H
#define NNPARITY_PROVENANCE_H

#include <nnparity/graph.h>

/* String, on every node of a layer: the layer's name. */
#define NNPAR_LAYER_NAME "__layer"
/* String, on every node of a layer: the vendor's operator type, such as "CONV_2D". */
#define NNPAR_LAYER_TYPE "__layer_type"
/* Strings, on final nodes, if the file records them: the original model's nodes. */
#define NNPAR_LAYER_SOURCES "__layer_sources"
/* String, on the final node of a graph output, if the file has one: its name in the signature. */
#define NNPAR_OUTPUT_ALIAS "__output_alias"
/* Int, 1, on helper nodes only. */
#define NNPAR_LAYER_HELPER "__layer_helper"

/* Strings, on final nodes, parallel to NNPAR_LAYER_SOURCES: the roles of the axes of each source
 * node's output, such as "batch,groups,channels,height,width", or "" if they are not recorded. The
 * layer's last axis merges the groups and the channels, groups first. */
#define NNPAR_LAYER_SOURCE_AXES "__layer_source_axes"
/* Strings, on the final nodes of an unconfirmed layer: what the importer assumed, for lack of a
 * real file. A difference at such a layer may be the importer's, not the toolchain's. */
#define NNPAR_LAYER_ASSUMPTIONS "__layer_assumptions"
/* Int, with NNPAR_LAYER_ASSUMPTIONS: how many readings of the layer the importer can build. */
#define NNPAR_LAYER_READING_COUNT "__layer_reading_count"
/* String, on final nodes, if the nodes do not compute from the layer's stored parameters: why. The
 * layer's output then says nothing about the file. */
#define NNPAR_LAYER_SUBSTITUTED "__layer_substituted"
/* Int, 1, on final nodes, if the layer's weights and helper values are in the units of its integer
 * accumulator. They then differ from the real values by a factor for each channel. */
#define NNPAR_LAYER_RAW_INTEGERS "__layer_raw_integers"
/* Int, 1, on a helper node whose output is nonzero where the layer's accumulator overflows. */
#define NNPAR_LAYER_OVERFLOW "__layer_overflow"
/* Float, on final nodes: the largest error of the layer's activation table, in real values. */
#define NNPAR_LAYER_APPROXIMATION_ERROR "__layer_approximation_error"

/* Floats, on the final node of an input layer, if the file includes a normalization that the
 * original model lacks: graph input = model input * deviation + mean. Each has one entry, or one
 * for each index of the last axis. */
#define NNPAR_INPUT_MEAN "__input_mean"
#define NNPAR_INPUT_DEVIATION "__input_deviation"
/* Int, 1, instead of those, if the graph's input cannot be derived from the original model's. */
#define NNPAR_INPUT_UNKNOWN_PREPROCESSING "__input_unknown_preprocessing"
/* Int, 1, on the final nodes of a layer that is such preprocessing, or has it fused in. */
#define NNPAR_LAYER_PREPROCESSES "__layer_preprocesses"
/* Floats, on the final node of an input layer, if the file describes its calibration data. For each
 * index of the last axis: the minimum, maximum, mean, mean square and fraction of nonzero values.
 */
#define NNPAR_INPUT_STATISTICS "__input_statistics"

/* The domain of a layer that the importer cannot translate. Its op_type is the vendor's. */
#define NNPAR_SKIPPED_DOMAIN "nnparity.skipped"
/* Ints, on a skipped layer: for each output, its dtype, its rank and then its dimensions. An
 * unknown dtype is 0, and an unknown rank or dimension is -1. Shape inference continues with these.
 */
#define NNPAR_SKIPPED_OUTPUTS "__output_types"

#endif
