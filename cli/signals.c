/* Converts terminating signals into job cancellation. */
#include "signals.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdatomic.h>
#include <stddef.h>
#include <time.h>
#include <unistd.h>

/* `timeout` and a closing terminal send their signal twice, which must not skip the cleanup. */
constexpr long long GRACE_PERIOD_MS = 1000;

static atomic_int first_signal;
static atomic_llong first_signal_time_ms;

static void raise_with_default_action(int signal_number)
{
    signal(signal_number, SIG_DFL);
    raise(signal_number);
}

/* stdio resumes a partial write, which would block again on a pipe without a reader. */
static void discard_standard_output(void)
{
    int saved_errno = errno;
    int null_descriptor = open("/dev/null", O_WRONLY | O_CLOEXEC);
    if (null_descriptor > STDOUT_FILENO) {
        dup2(null_descriptor, STDOUT_FILENO);
        close(null_descriptor);
    }
    errno = saved_errno;
}

static void handle_signal(int signal_number)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    long long now_ms = now.tv_sec * 1000LL + now.tv_nsec / 1000000;
    if (first_signal == 0) {
        first_signal_time_ms = now_ms;
        first_signal = signal_number;
        discard_standard_output();
    } else if (now_ms - first_signal_time_ms >= GRACE_PERIOD_MS &&
               (signal_number == SIGINT || signal_number == SIGTERM || signal_number == SIGQUIT)) {
        raise_with_default_action(signal_number);
    }
}

/* A signal that is ignored, as under nohup, or that a profiler handles, keeps its disposition.
 * There is no SA_RESTART, so that a write to a full pipe returns. */
static void catch_signal(int signal_number)
{
    struct sigaction action;
    if (sigaction(signal_number, nullptr, &action) == 0 && action.sa_handler == SIG_DFL) {
        action = (struct sigaction){.sa_handler = handle_signal};
        sigfillset(&action.sa_mask);
        sigaction(signal_number, &action, nullptr);
    }
}

void install_signal_handlers(void)
{
    /* All signals that terminate by default, except those that report a crash. */
    static const int signal_numbers[] = {SIGHUP,  SIGINT,  SIGQUIT, SIGPIPE,  SIGALRM,
                                         SIGTERM, SIGUSR1, SIGUSR2, SIGXCPU,  SIGVTALRM,
                                         SIGPROF, SIGIO,   SIGPWR,  SIGSTKFLT};
    for (size_t i = 0; i < sizeof signal_numbers / sizeof *signal_numbers; i++) {
        catch_signal(signal_numbers[i]);
    }
    for (int signal_number = SIGRTMIN; signal_number <= SIGRTMAX; signal_number++) {
        catch_signal(signal_number);
    }
    /* Past `ulimit -f`, a write should fail as on a full disk, and not terminate the process. */
    signal(SIGXFSZ, SIG_IGN);
}

bool was_interrupted(void)
{
    return first_signal != 0;
}

bool has_broken_pipe(void)
{
    return first_signal == SIGPIPE;
}

void reraise_signal(void)
{
    if (first_signal != 0) {
        raise_with_default_action(first_signal);
    }
}
