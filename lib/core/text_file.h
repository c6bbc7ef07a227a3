/* Reads small text files, such as name maps and profiles, line by line. */
#ifndef NP_CORE_TEXT_FILE_H
#define NP_CORE_TEXT_FILE_H

#include "core/arena.h"
#include "core/file.h"

typedef nnpar_status np_file_opener(nnpar_context *ctx, const char *path, np_file *file);

/* Loads a file into the arena as UTF-8, without a byte-order mark. */
nnpar_status np_load_text(nnpar_context *ctx, np_arena *arena, np_file_opener *open_file,
                          const char *path, char **text);

/* Returns the next line, which may be blank, and advances `*text`. */
char *np_split_line(char **text);

/* Returns the next non-blank line, trimmed, and advances `*text`. NULL at the end. */
char *np_read_line(char **text);

/* Returns the next word, and advances `*line`. "" at the end. */
char *np_read_word(char **line);

static inline bool np_is_digit(char character)
{
    return character >= '0' && character <= '9';
}

#endif
