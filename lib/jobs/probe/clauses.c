/* Proposes clauses from the values that traits take, and evaluates them as a profile would. */
#include "jobs/probe/clauses.h"

#include "core/cleanup.h"

#include <math.h>

constexpr size_t max_value_count = 32;
constexpr double attribute_cost = 3;

typedef struct {
    const char *name;
    double cost;
    bool spans_operators; /* a toolchain may limit it for every operator */
    const char *op_types; /* those for which it is meaningful; NULL for all */
} weighted_trait;

/* The cost is lower the more often real limits and faults depend on the trait. */
static const weighted_trait traits[] = {{"mode", 2},
                                        {"coordinates", 2.5},
                                        {"rounding", 2.5},
                                        {"kernel", 2},
                                        {"stride", 2.5},
                                        {"dilation", 2.5},
                                        {"pads", 2.5},
                                        {"depthwise", 3},
                                        {"groups", 3},
                                        {"auto-pad", 2.5},
                                        {"bias", 3},
                                        {"scale", 2.5},
                                        {"symmetric-pads", 3},
                                        {"square-kernel", 3.5},
                                        {"equal-strides", 4},
                                        {"integer-scale", 3},
                                        {"equal-powers", 4.5},
                                        {"replicates", 5},
                                        {"axes", 2.5},
                                        {"back-axes", 2.6},
                                        {"axis-count", 4},
                                        {"step", 2.5},
                                        {"perm", 3},
                                        {"indices", 3},
                                        {"reshape", 3.5, false, "Reshape Flatten"},
                                        {"broadcast", 3},
                                        {"rank", 3.5, true},
                                        {"rank1", 5},
                                        {"output-rank", 4.5, true},
                                        {"batch", 4.5, true},
                                        {"channels", 4.5, true},
                                        {"output-channels", 5},
                                        {"height", 6, true},
                                        {"width", 6, true},
                                        {"pixels", 6},
                                        {"input0", 4},
                                        {"input1", 3.5},
                                        {"input2", 3.5},
                                        {"input3", 4},
                                        {"input-count", 4},
                                        {"output-count", 4},
                                        {"value1", 4, false, "Clip Pow Pad Max Min Tile TopK"},
                                        {"value2", 4, false, "Clip Pad"},
                                        {"opset", 4.5, true},
                                        {"type", 4, true},
                                        {"before", 2},
                                        {"after", 2.5},
                                        {"shape1", 7},
                                        {"shape", 8},
                                        {"pattern", 5}};

/* Attributes that a trait describes for every opset and with its default. */
static const char described_attributes[] =
    "auto_pad strides dilations pads group coordinate_transformation_mode nearest_mode perm axes";

/* A limit on these is a threshold, and hardly ever one value above 1. */
static const char size_traits[] = "channels output-channels height width pixels";
constexpr double size_equality_cost = 5;

/* The distinct values of one trait or attribute. */
typedef struct {
    const char *name;
    double cost;
    np_trait_value values[max_value_count];
    size_t value_count;
    bool may_be_absent;
} value_set;

typedef struct {
    nnpar_context *ctx;
    np_clause_table *table;
    np_executor *executors; /* one for each subject, since a call lasts until the next */
    np_subject *subjects;
    np_name_table visited_attributes;
    np_text text; /* the clause being formatted */
} table_builder;

static void clear_builder(table_builder *builder)
{
    for (size_t i = 0; builder->executors && i < builder->table->sample_count; i++) {
        np_arena_clear(&builder->executors[i].arena);
    }
    np_name_table_clear(&builder->visited_attributes);
    np_free(builder->text.data);
}

static void begin_clause(table_builder *builder, const value_set *set, const char *comparison)
{
    builder->text.length = 0;
    np_text_printf(&builder->text, "%s %s", set->name, comparison);
}

static void append_operand(table_builder *builder, const np_trait_value *value)
{
    np_text_printf(&builder->text, " %s", value->count == 0 ? value->word : "");
    for (size_t i = 0; i < value->count; i++) {
        np_text_printf(&builder->text, "%s%.7g", i > 0 ? "x" : "", value->numbers[i]);
    }
}

/* Of the clauses that hold for the same samples, only the cheapest is kept. */
static nnpar_status store_clause(table_builder *builder, np_candidate_clause clause)
{
    np_clause_table *table = builder->table;
    size_t size = table->word_count * sizeof *clause.holds;
    size_t index = 0;
    while (index < table->clause_count &&
           memcmp(table->clauses[index].holds, clause.holds, size) != 0) {
        index++;
    }
    if (index == table->clause_count) {
        NP_RESERVE(builder->ctx, table->clauses, index + 1);
        table->clauses[table->clause_count++] = clause;
    } else if (clause.cost < table->clauses[index].cost) {
        table->clauses[index] = clause;
    }
    return NNPAR_OK;
}

/* Skips a clause that the profile language can't express, such as one with an exponent. */
static nnpar_status finish_clause(table_builder *builder, double cost)
{
    nnpar_context *ctx = builder->ctx;
    np_clause_table *table = builder->table;
    np_candidate_clause clause = {.cost = cost};
    np_condition *condition;
    NP_TRY(builder->text.status);
    NP_ALLOCATED(ctx, clause.text, np_arena_copy_string(ctx, &table->arena, builder->text.data));
    nnpar_status status = np_parse_condition(ctx, &table->arena, clause.text, &condition);
    if (status != NNPAR_OK) {
        return status == NNPAR_MALFORMED ? NNPAR_OK : status;
    }
    NP_ARENA_NEW(ctx, &table->arena, clause.holds, table->word_count);
    size_t count = 0;
    for (size_t i = 0; i < table->sample_count; i++) {
        if (np_evaluate_condition(condition, &builder->subjects[i])) {
            np_add_sample(clause.holds, i);
            count++;
        }
        NP_TRY(builder->subjects[i].status);
    }
    return count > 0 && count < table->sample_count ? store_clause(builder, clause) : NNPAR_OK;
}

static nnpar_status add_clause(table_builder *builder, const value_set *set, const char *comparison,
                               const np_trait_value *value, double form_cost)
{
    begin_clause(builder, set, comparison);
    append_operand(builder, value);
    bool is_size_equality = np_find_word(size_traits, set->name) >= 0 &&
                            !strchr("<>", *comparison) && value->numbers[0] > 1;
    return finish_clause(builder,
                         set->cost + form_cost + (is_size_equality ? size_equality_cost : 0));
}

static void add_distinct_value(value_set *set, const np_trait_value *value)
{
    for (size_t i = 0; i < set->value_count; i++) {
        const np_trait_value *other = &set->values[i];
        bool is_same = other->count == value->count &&
                       (value->count > 0 || strcmp(other->word, value->word) == 0);
        for (size_t k = 0; is_same && k < value->count; k++) {
            is_same = other->numbers[k] == value->numbers[k];
        }
        if (is_same) {
            return;
        }
    }
    if (set->value_count < max_value_count) {
        set->values[set->value_count++] = *value;
    }
}

static nnpar_status add_threshold_clauses(table_builder *builder, const value_set *set)
{
    NP_AUTO_FREE value_set *numbers = nullptr;
    NP_NEW(builder->ctx, numbers, 1);
    for (size_t i = 0; i < set->value_count; i++) {
        for (size_t k = 0; k < set->values[i].count; k++) {
            add_distinct_value(numbers,
                               &(np_trait_value){.numbers = {set->values[i].numbers[k]}, 1});
        }
    }
    for (size_t i = 0; i < numbers->value_count; i++) {
        double cost = log2((double)numbers->value_count) / 2;
        /* The float32 0.2 is above the printed 0.2, which a strict comparison would hide. */
        bool is_exact = fmod(numbers->values[i].numbers[0], 1.0 / 64) == 0;
        NP_TRY(add_clause(builder, set, is_exact ? ">" : ">=", &numbers->values[i], cost));
        NP_TRY(add_clause(builder, set, is_exact ? "<" : "<=", &numbers->values[i], cost + 1.5));
        NP_TRY(add_clause(builder, set, "==", &numbers->values[i], cost + 1.4));
        NP_TRY(add_clause(builder, set, "has", &numbers->values[i], cost + 2));
        NP_TRY(add_clause(builder, set, "!=", &numbers->values[i], cost + 2));
    }
    return NNPAR_OK;
}

static nnpar_status add_equality_clauses(table_builder *builder, const value_set *set)
{
    static const np_trait_value absent = {"absent"};
    /* The neighbors of a single node are an artifact of its case. */
    bool is_neighbor = np_find_word("before after", set->name) >= 0;
    double cost = log2((double)set->value_count + 1) / 2;
    for (size_t i = 0; i < set->value_count; i++) {
        const np_trait_value *value = &set->values[i];
        double value_cost = cost + (value->count > 0 ? 1.5 : 0);
        if (is_neighbor && value->word[0] == '(') {
            continue;
        }
        NP_TRY(add_clause(builder, set, "==", value, value_cost));
        NP_TRY(is_neighbor ? NNPAR_OK : add_clause(builder, set, "!=", value, value_cost + 1));
        for (size_t k = 0; k < i + set->may_be_absent; k++) {
            const np_trait_value *other = k < i ? &set->values[k] : &absent;
            /* A string may be listed with another, and any scalar with `absent`. */
            if (k == i ? value->count <= 1 && set->name[0] == '@'
                       : other->word && other->word[0] != '(') {
                begin_clause(builder, set, "==");
                append_operand(builder, k < i ? other : value);
                append_operand(builder, k < i ? value : other);
                NP_TRY(finish_clause(builder, set->cost + cost + (k < i ? 1.5 : 0.2)));
            }
        }
    }
    return set->may_be_absent ? add_clause(builder, set, "==", &absent, 1.5) : NNPAR_OK;
}

/* `name` is that of a trait, or of an attribute after '@'. */
static nnpar_status add_trait_clauses(table_builder *builder, const char *name, double cost)
{
    const np_trait *trait = np_find_trait(name, strlen(name));
    NP_AUTO_FREE value_set *set = nullptr;
    NP_NEW(builder->ctx, set, 1);
    set->name = name;
    set->cost = cost;
    for (size_t i = 0; i < builder->table->sample_count; i++) {
        np_trait_value value = {};
        if (trait) {
            trait->read(&builder->subjects[i], trait->selector, &value);
        } else {
            value = np_read_attribute(&builder->subjects[i], name + 1);
        }
        if (value.word || value.count > 0) {
            add_distinct_value(set, &value);
        } else {
            set->may_be_absent = true;
        }
    }
    if (set->value_count == 0) {
        return NNPAR_OK;
    }
    /* The trait `kernel` has this attribute's values. */
    if (strcmp(name, "@kernel_shape") == 0) {
        set->value_count = 0;
        return add_equality_clauses(builder, set);
    }
    NP_TRY(add_threshold_clauses(builder, set));
    return builder->table->op_type || set->values[0].word ? add_equality_clauses(builder, set)
                                                          : NNPAR_OK;
}

static nnpar_status add_attribute_clauses(table_builder *builder, const nnpar_node *node)
{
    nnpar_context *ctx = builder->ctx;
    for (size_t i = 0; i < node->attribute_count; i++) {
        const char *name = node->attributes[i].name;
        if (np_find_word(described_attributes, name) >= 0 ||
            np_name_table_find(&builder->visited_attributes, name) != NP_NONE) {
            continue;
        }
        /* A trait should win unless the attribute's spelling matters. */
        double cost = attribute_cost + (np_find_word("mode axis", name) >= 0 ? 1.5 : 0);
        NP_TRY(np_name_table_put(ctx, &builder->visited_attributes, name, 0));
        NP_ALLOCATED(ctx, name, np_arena_format(ctx, &builder->table->arena, "@%s", name));
        NP_TRY(add_trait_clauses(builder, name, cost));
    }
    return NNPAR_OK;
}

static nnpar_status collect_samples(const np_prober *prober, np_clause_table *table)
{
    const np_case_list *cases = &prober->result->cases;
    for (size_t i = 0; i < cases->count; i++) {
        const nnpar_graph *graph = cases->items[i]->model.graph;
        for (size_t n = 0; !cases->items[i]->is_trial && n < graph->node_count; n++) {
            if (!table->op_type || strcmp(graph->nodes[n]->op_type, table->op_type) == 0) {
                NP_RESERVE(prober->ctx, table->samples, table->sample_count + 1);
                table->samples[table->sample_count++] =
                    (np_node_sample){cases->items[i], graph->nodes[n]};
            }
        }
    }
    table->word_count = (table->sample_count + 63) / 64;
    return NNPAR_OK;
}

nnpar_status np_build_clause_table(np_prober *prober, const char *op_type, np_clause_table *table)
{
    nnpar_context *ctx = prober->ctx;
    NP_CLEANUP(clear_builder) table_builder builder = {ctx, table, .text = {ctx}};
    np_call *calls;
    table->op_type = op_type;
    NP_TRY(collect_samples(prober, table));
    NP_ARENA_NEW(ctx, &table->arena, builder.subjects, table->sample_count);
    NP_ARENA_NEW(ctx, &table->arena, builder.executors, table->sample_count);
    NP_ARENA_NEW(ctx, &table->arena, calls, table->sample_count);
    for (size_t i = 0; i < table->sample_count; i++) {
        builder.executors[i].ctx = ctx;
        NP_TRY(np_prepare_subject(&table->samples[i].probe_case->analysis, &table->arena,
                                  &builder.executors[i], table->samples[i].node, &calls[i],
                                  &builder.subjects[i]));
    }
    for (size_t i = 0; i < NP_COUNT(traits); i++) {
        if (op_type ? !traits[i].op_types || np_find_word(traits[i].op_types, op_type) >= 0
                    : traits[i].spans_operators) {
            NP_TRY(add_trait_clauses(&builder, traits[i].name, traits[i].cost));
        }
    }
    for (size_t i = 0; op_type && i < table->sample_count; i++) {
        NP_TRY(add_attribute_clauses(&builder, table->samples[i].node));
    }
    return NNPAR_OK;
}

void np_clear_clause_table(np_clause_table *table)
{
    np_free(table->samples);
    np_free(table->clauses);
    np_arena_clear(&table->arena);
}

size_t np_find_sample(const np_clause_table *table, const nnpar_node *node)
{
    size_t index = 0;
    while (table->samples[index].node != node) {
        index++;
    }
    return index;
}

size_t np_count_matching_samples(const np_conjunction *conjunction, const uint64_t *set)
{
    size_t count = 0;
    for (size_t w = 0; w < conjunction->table->word_count; w++) {
        uint64_t word = set[w];
        for (size_t i = 0; i < conjunction->count; i++) {
            word &= conjunction->clauses[i]->holds[w];
        }
        count += word ? (size_t)__builtin_popcountll(word) : 0;
    }
    return count;
}

bool np_holds_for_sample(const np_conjunction *conjunction, size_t index)
{
    bool holds = true;
    for (size_t i = 0; holds && i < conjunction->count; i++) {
        holds = np_has_sample(conjunction->clauses[i]->holds, index);
    }
    return holds;
}

typedef struct {
    size_t sample_index;
    np_conjunction_visitor *visit;
    void *user;
} conjunction_search;

static nnpar_status visit_extensions(const conjunction_search *search, const np_conjunction *base,
                                     size_t first_clause)
{
    const np_clause_table *table = base->table;
    bool extends;
    NP_TRY(search->visit(search->user, base, &extends));
    if (!extends || base->count == (table->op_type ? NP_MAX_CLAUSE_COUNT : 1)) {
        return NNPAR_OK;
    }
    for (size_t i = first_clause; i < table->clause_count; i++) {
        if (np_has_sample(table->clauses[i].holds, search->sample_index)) {
            np_conjunction extended = *base;
            extended.clauses[extended.count++] = &table->clauses[i];
            extended.cost += table->clauses[i].cost;
            NP_TRY(visit_extensions(search, &extended, i + 1));
        }
    }
    return NNPAR_OK;
}

nnpar_status np_visit_conjunctions(const np_clause_table *table, size_t index,
                                   np_conjunction_visitor *visit, void *user)
{
    return visit_extensions(&(conjunction_search){index, visit, user}, &(np_conjunction){table}, 0);
}

nnpar_status np_make_learned_rule(np_prober *prober, const np_conjunction *conjunction,
                                  size_t index, np_learned_rule *out)
{
    nnpar_context *ctx = prober->ctx;
    np_arena *arena = &prober->result->arena;
    const np_clause_table *table = conjunction->table;
    const np_node_sample *sample = &table->samples[index];
    *out = (np_learned_rule){table->op_type ? sample->node->op_type : nullptr, nullptr,
                             sample->probe_case, sample->node};
    const char *text = "";
    for (size_t i = 0; i < conjunction->count; i++) {
        NP_ALLOCATED(ctx, text,
                     np_arena_format(ctx, arena, "%s%s%s", text, i > 0 ? " and " : "",
                                     conjunction->clauses[i]->text));
    }
    return *text ? np_parse_condition(ctx, arena, text, &out->condition) : NNPAR_OK;
}
