#include "core/command.h"

#include <string.h>
#include <sys/stat.h>

static const char unquoted_characters[] =
    "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789/_.:+-=,@";

/* Reserves space for a number, an extension and temporary suffixes within NAME_MAX. */
constexpr size_t max_stem_length = 180;

np_command np_command_begin(nnpar_context *ctx, const char *subcommand)
{
    np_command command = {.text.ctx = ctx};
    np_text_printf(&command.text, "nnparity");
    np_command_add(&command, NNPAR_ARGUMENT_LITERAL, subcommand);
    return command;
}

static size_t measure_printable_prefix(const char *text)
{
    const char *end = text;
    while (*end && *end != '\'' && np_get_utf8_length(end) > 0 && !np_is_control(end)) {
        end += np_get_utf8_length(end);
    }
    return (size_t)(end - text);
}

/* Reports are printable UTF-8, so the shell has to produce every other byte itself. */
static void append_quoted(np_command *command, const char *word)
{
    np_text *text = &command->text;
    if (!word[strspn(word, unquoted_characters)]) {
        np_text_printf(text, "%s", word[0] ? word : "''");
        return;
    }
    while (*word) {
        size_t length = measure_printable_prefix(word);
        if (length > 0) {
            np_text_printf(text, "'%.*s'", (int)length, word);
        } else if (*word == '\'') {
            np_text_printf(text, "\\'");
        } else if (*word == '\n') {
            command->uses_newline_variable = true; /* $(...) strips a trailing newline */
            np_text_printf(text, "\"${nl%%.}\"");
        } else {
            np_text_printf(text, "\"$(printf '\\%03o')\"", (unsigned char)*word);
        }
        word += NP_MAX(length, 1);
    }
}

static void flush_option(np_command *command)
{
    if (command->is_option_pending) {
        np_text_printf(&command->text, " ");
        append_quoted(command, command->option);
        command->is_option_pending = false;
    }
}

static void append_word(np_command *command, nnpar_argument_kind kind, const char *word)
{
    bool is_value = kind == NNPAR_ARGUMENT_VALUE || kind == NNPAR_ARGUMENT_NAMED_PATH;
    bool resembles_option = word[0] == '-' && kind != NNPAR_ARGUMENT_LITERAL;
    bool is_joined = resembles_option && is_value && command->option;
    command->is_option_pending |= is_joined;
    flush_option(command);
    np_text_printf(&command->text, "%s", is_joined ? "=" : resembles_option ? " ./" : " ");
    append_quoted(command, word);
}

static bool is_path_taken(np_text *path)
{
    struct stat file_info;
    size_t length = path->length;
    np_text_printf(path, ".data"); /* a model's external data */
    if (path->status != NNPAR_OK) {
        return false;
    }
    bool has_data = lstat(path->data, &file_info) == 0;
    path->data[length] = '\0';
    path->length = length;
    return has_data || lstat(path->data, &file_info) == 0;
}

static void append_new_path(np_command *command, const char *preferred)
{
    const char *name = strrchr(preferred, '/') ? strrchr(preferred, '/') + 1 : preferred;
    const char *extension = strrchr(name, '.') ? strrchr(name, '.') : name + strlen(name);
    size_t length =
        (size_t)(name - preferred) + NP_MIN((size_t)(extension - name), max_stem_length);
    np_text path = {.ctx = command->text.ctx};
    size_t number = 1;
    do {
        path.length = 0;
        np_text_append(&path, preferred, length);
        if (number > 1) {
            np_text_printf(&path, "-%zu", number);
        }
        np_text_printf(&path, "%s", extension);
        number++;
    } while (is_path_taken(&path));
    if (path.status == NNPAR_OK) {
        append_word(command, NNPAR_ARGUMENT_PATH, path.data);
    } else {
        command->text.status = path.status;
    }
    np_free(path.data);
}

void np_command_add(np_command *command, nnpar_argument_kind kind, const char *argument)
{
    if (kind == NNPAR_ARGUMENT_OPTION) {
        flush_option(command);
        command->option = argument;
        command->is_option_pending = true;
    } else if (kind == NNPAR_ARGUMENT_NEW_PATH) {
        append_new_path(command, argument);
    } else {
        append_word(command, kind, argument);
    }
}

void np_command_add_option(np_command *command, const char *option, nnpar_argument_kind kind,
                           const char *value)
{
    np_command_add(command, NNPAR_ARGUMENT_OPTION, option);
    np_command_add(command, kind, value);
}

nnpar_status np_command_finish(np_command *command, char **out)
{
    flush_option(command);
    if (!command->uses_newline_variable || command->text.status != NNPAR_OK) {
        return np_text_finish(&command->text, out);
    }
    np_text line = {.ctx = command->text.ctx};
    np_text_printf(&line, "nl=$(printf '\\n.'); %s", command->text.data);
    np_free(command->text.data);
    return np_text_finish(&line, out);
}

nnpar_status nnpar_format_command(nnpar_context *ctx, const char *subcommand,
                                  const char *const *arguments, const nnpar_argument_kind *kinds,
                                  size_t count, char **out)
{
    NP_BEGIN(ctx, out, subcommand && (count == 0 || (arguments && kinds)));
    for (size_t i = 0; i < count; i++) {
        NP_REQUIRE(ctx, arguments[i] && (unsigned)kinds[i] <= NNPAR_ARGUMENT_NAMED_PATH);
    }
    np_command command = np_command_begin(ctx, subcommand);
    for (size_t i = 0; i < count; i++) {
        np_command_add(&command, kinds[i], arguments[i]);
    }
    return np_command_finish(&command, out);
}
