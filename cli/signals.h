/* Terminating signals cancel the job, so that it can remove its files before the process ends. */
#ifndef CLI_SIGNALS_H
#define CLI_SIGNALS_H

void install_signal_handlers(void);
bool was_interrupted(void);
/* SIGPIPE is not an error: `nnparity ... | head` causes it. */
bool has_broken_pipe(void);
/* Terminates the process with the signal that canceled the job, if any. */
void reraise_signal(void);

#endif
