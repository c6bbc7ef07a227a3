/* Loads target profiles, and formats them as text. */
#include "targets/profile.h"

#include "core/text_file.h"
#include "transform/rewrites/rewrite.h"
#include "vendors/vendor.h"

#include <string.h>
#include <unistd.h>

const np_violation_kind np_violation_kinds[] = {
    {"dynamic", "Dynamic shapes"},
    {"unanalyzed", "Nodes that could not be analyzed"},
    {"unsupported", "Unsupported operators and attributes", .has_high_cost = true},
    {"wrong-values", "May parse, and compute something else", .has_high_cost = true},
    {"resize-split", "Resizes that the target splits", .has_high_cost = true},
    {"layout", "Hazards in channels-last"},
    {"broadcast", "Broadcasts that can explode", .advises_cut = true},
    {"range", "Ranges that one scale may not hold"},
    {"size", "Oversized activations"},
    {"partition", "Partition"},
    {"unproven", "Beyond what is known to work"},
    {"folds", "Constant once folded"},
    {0},
};

const char *nnpar_builtin_profile(size_t index)
{
    const np_builtin_profile *profile = np_get_builtin_profile(index);
    return profile ? profile->name : nullptr;
}

const char *np_get_builtin_profile_text(const char *name)
{
    for (size_t i = 0; np_get_builtin_profile(i); i++) {
        if (np_is_equal_ignore_case(np_get_builtin_profile(i)->name, name)) {
            return (const char *)np_get_builtin_profile(i)->text;
        }
    }
    return nullptr;
}

nnpar_status np_reject_unknown_target(nnpar_context *ctx, const char *name, const char *alternative)
{
    np_text text = {.ctx = ctx};
    np_text_printf(&text, "'%s' is not %sa built-in target; those are", name, alternative);
    for (size_t i = 0; np_get_builtin_profile(i); i++) {
        np_text_printf(&text, "%s %s", i > 0 ? "," : "", np_get_builtin_profile(i)->name);
    }
    return np_text_fail(&text, NNPAR_INVALID_ARGUMENT);
}

/* Every profile ends with this rule. It has no conditions: rule_check.c applies it. */
static nnpar_status add_unanalyzed_rule(nnpar_context *ctx, nnpar_profile *profile)
{
    const np_violation_kind *kind = np_violation_kinds;
    while (strcmp(kind->name, "unanalyzed") != 0) {
        kind++;
    }
    NP_RESERVE(ctx, profile->rules, profile->rule_count + 1);
    profile->rules[profile->rule_count] = (np_rule){
        "unanalyzed-node",
        {[NP_KEY_SEVERITY] = "error",
         [NP_KEY_EVIDENCE] = "the profile's rules were not applied in full, so any may be broken"},
        .kind = kind,
        .severity = NNPAR_SEVERITY_ERROR};
    profile->unanalyzed_rule = &profile->rules[profile->rule_count++];
    return NNPAR_OK;
}

/* Every profile begins with these rules, so that its header's limits always apply. */
static constexpr size_t limit_rule_count = 2;
static const char limit_rules[] =
    "format = 1\n"
    "name = limits\n"
    "[subgraph-limit]\n"
    "severity = error\n"
    "kind = partition\n"
    "operators = (model)\n"
    "when = excess-subgraphs > 0\n"
    "message = the model splits into {subgraphs} subgraphs, {excess-subgraphs} more than the "
    "target supports\n"
    "evidence = the profile's max-subgraphs\n"
    "[opset]\n"
    "severity = error\n"
    "kind = unsupported\n"
    "operators = (model)\n"
    "when = excess-opset > 0\n"
    "message = opset {opset} is {excess-opset} above the newest that the target supports\n"
    "evidence = the profile's max-opset\n";

static nnpar_status add_limit_rules(nnpar_context *ctx, nnpar_profile *profile)
{
    char *text;
    NP_ALLOCATED(ctx, text, np_arena_copy_string(ctx, &profile->arena, limit_rules));
    NP_TRY(np_parse_profile(ctx, profile, text));
    profile->header[NP_KEY_NAME] = nullptr;
    return NNPAR_OK;
}

static nnpar_status load_profile(nnpar_context *ctx, const char *target, nnpar_profile *profile)
{
    const char *builtin = np_get_builtin_profile_text(target);
    char *text;
    NP_ALLOCATED(ctx, profile->target, np_arena_copy_string(ctx, &profile->arena, target));
    if (builtin) {
        NP_ALLOCATED(ctx, text, np_arena_copy_string(ctx, &profile->arena, builtin));
    } else if (access(target, F_OK) != 0) {
        return np_reject_unknown_target(ctx, target, "a profile's file or ");
    } else {
        NP_TRY(np_prefix_path(ctx, target,
                              np_load_text(ctx, &profile->arena, np_file_open, target, &text)));
    }
    NP_TRY(add_limit_rules(ctx, profile));
    NP_TRY(np_prefix_path(ctx, target, np_parse_profile(ctx, profile, text)));
    return add_unanalyzed_rule(ctx, profile);
}

nnpar_status nnpar_profile_load(nnpar_context *ctx, const char *target, nnpar_profile **out)
{
    NP_BEGIN(ctx, out, target);
    nnpar_profile *profile;
    NP_NEW(ctx, profile, 1);
    atomic_init(&profile->references, 1);
    nnpar_status status = load_profile(ctx, target, profile);
    if (status != NNPAR_OK) {
        nnpar_profile_free(profile);
        return status;
    }
    *out = profile;
    return NNPAR_OK;
}

void nnpar_profile_free(nnpar_profile *profile)
{
    if (profile && np_reference_drop(&profile->references)) {
        np_arena_clear(&profile->arena);
        np_free(profile->rules);
        np_free(profile);
    }
}

/* Wraps a long list onto += lines. */
static void append_entry(np_text *text, np_profile_key key, const char *value)
{
    constexpr size_t WIDTH = 80;
    bool is_list = key == NP_KEY_OPERATORS || key == NP_KEY_EXCEPT;
    for (const char *sign = "="; value && *value; sign = "+=") {
        size_t length = strlen(value);
        length = is_list && length > WIDTH ? WIDTH + strcspn(value + WIDTH, " ") : length;
        const char *gap = *value == '#' ? "" : " "; /* '#' after a space would start a comment */
        np_text_printf(text, "%s %s%s%.*s\n", np_profile_keys[key], sign, gap, (int)length, value);
        value += length + (value[length] == ' ');
    }
}

static void append_rule(np_text *text, const np_rule *rule)
{
    np_text_printf(text, "\n[%s]\n", rule->name);
    for (np_profile_key key = NP_KEY_SEVERITY; key < NP_KEY_COUNT; key++) {
        for (const np_condition *when = rule->when; key == NP_KEY_WHEN && when; when = when->next) {
            append_entry(text, key, when->text);
        }
        append_entry(text, key, key == NP_KEY_WHEN ? nullptr : rule->values[key]);
    }
}

/* Lists, as comments, the names that a rule can use. */
static void append_reference(np_text *text)
{
    np_text_printf(text, "\n# Kinds\n");
    for (const np_violation_kind *kind = np_violation_kinds; kind->name; kind++) {
        np_text_printf(text, "#   %s: %s\n", kind->name, kind->heading);
    }
    np_text_printf(text, "\n# Traits\n#   @NAME: an attribute, if the node sets it\n");
    const np_trait *trait;
    for (size_t i = 0; (trait = np_get_trait(i)); i++) {
        np_text_printf(text, "#   %s: %s", trait->name, trait->description);
        if (trait->words && *trait->words) {
            np_text_printf(text, " (%s)", trait->words);
        }
        np_text_printf(text, "\n");
    }
    np_text_printf(text, "\n# Rewrites\n");
    const np_rewrite *rewrite;
    for (size_t i = 0; (rewrite = np_get_rewrite(i)); i++) {
        np_text_printf(text, "#   %s (%s): the node %s%s\n", rewrite->name, rewrite->op_types,
                       rewrite->summary, rewrite->approximate ? "; needs --approximate" : "");
    }
}

nnpar_status nnpar_profile_text(nnpar_context *ctx, const nnpar_profile *profile, char **out)
{
    NP_BEGIN(ctx, out, profile);
    np_text text = {.ctx = ctx};
    np_text_printf(&text, "# A target profile of nnparity, for --target FILE. A rule holds for its "
                          "operators if any\n# 'when' line does. docs/targets.md lists the keys.\n"
                          "# The kinds, traits and rewrites are listed at the end.\n");
    for (np_profile_key key = NP_KEY_FORMAT; key < NP_KEY_SEVERITY; key++) {
        append_entry(&text, key, key == NP_KEY_EXTENDS ? nullptr : profile->header[key]);
    }
    for (size_t i = 0; i < profile->rule_count; i++) {
        if ((!profile->rules[i].is_off || i < limit_rule_count) &&
            &profile->rules[i] != profile->unanalyzed_rule) {
            append_rule(&text, &profile->rules[i]);
        }
    }
    append_reference(&text);
    return np_text_finish(&text, out);
}
