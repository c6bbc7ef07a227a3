/* Prints the operator registry as the Markdown table at the end of docs/operators.md. */
#include "ops/op.h"

#include <stdio.h>
#include <string.h>

static const char *get_domain(const np_op *op)
{
    return op->domain ? op->domain : "ai.onnx";
}

static bool is_sorted_before(const np_op *a, const np_op *b)
{
    int order = strcmp(get_domain(a), get_domain(b));
    return (order != 0 ? order : strcmp(a->type, b->type)) < 0;
}

/* Returns the operator after `last` in sort order, or the first if `last` is NULL. */
static const np_op *find_next_op(const np_op *last)
{
    const np_op *next = nullptr;
    for (size_t i = 0; np_get_op_by_index(i); i++) {
        const np_op *op = np_get_op_by_index(i);
        if ((!last || is_sorted_before(last, op)) && (!next || is_sorted_before(op, next))) {
            next = op;
        }
    }
    return next;
}

static void print_attributes(const char *list)
{
    for (const char *separator = ""; list && *list; separator = ", ") {
        int length = (int)strcspn(list, ":");
        printf("%s`%.*s`", separator, length, list);
        list += strcspn(list, " ");
        list += strspn(list, " ");
    }
}

static void print_types(unsigned types)
{
    static const struct {
        unsigned classes;
        const char *name;
    } names[] = {{NP_ANY_TYPE, "any"}, {NP_SINGLE, "float"},  {NP_DOUBLE, "double"},
                 {NP_SIGNED, "int"},   {NP_UNSIGNED, "uint"}, {NP_BOOLEAN, "bool"}};
    const char *separator = "";
    for (size_t i = 0; i < NP_COUNT(names); i++) {
        if ((types & names[i].classes) == names[i].classes) {
            printf("%s%s", separator, names[i].name);
            types &= ~names[i].classes;
            separator = ", ";
        }
    }
}

int main(void)
{
    printf("\n| Domain | Operator | Attributes | First input |\n|---|---|---|---|\n");
    for (const np_op *op = find_next_op(nullptr); op; op = find_next_op(op)) {
        printf("| %s | %s | ", get_domain(op), op->type);
        print_attributes(op->attributes);
        printf(" | ");
        print_types(op->max_inputs > 0 ? op->types : 0);
        printf(" |\n");
    }
    return fflush(stdout) != 0;
}
