// When the process crashes, writes each frame's offset and library to a file. The handler then
// returns, and the signal ends the process as it would have.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <execinfo.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

enum { MOST_FRAMES = 32, FAULTING_FRAME = 2 };  // after the handler and its trampoline

static char path[4096], own_stack[1 << 16];
static void* frames[MOST_FRAMES];

static void write_frames(int number) {
    const int file = open(path, O_WRONLY | O_CREAT | O_TRUNC, 0600);
    const int count = backtrace(frames, MOST_FRAMES);
    for (int i = FAULTING_FRAME; i < count; ++i) {
        Dl_info found;
        if (!dladdr(frames[i], &found)) continue;
        // A caller's frame holds the address after the call.
        const long offset = (char*)frames[i] - (char*)found.dli_fbase - (i > FAULTING_FRAME);
        char line[sizeof path + 32];
        const int length = snprintf(line, sizeof line, "%lx %.4096s\n", offset, found.dli_fname);
        if (write(file, line, length) < 0) break;
    }
    raise(number);
}

void trace_crashes(const char* file) {
    snprintf(path, sizeof path, "%s", file);
    backtrace(frames, MOST_FRAMES);  // its first call allocates, which a handler must not
    sigaltstack(&(stack_t){.ss_sp = own_stack, .ss_size = sizeof own_stack}, NULL);
    const struct sigaction action = {.sa_handler = write_frames, .sa_flags = SA_RESETHAND | SA_ONSTACK};
    const int signals[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT};
    for (unsigned i = 0; i < sizeof signals / sizeof *signals; ++i) sigaction(signals[i], &action, NULL);
}
