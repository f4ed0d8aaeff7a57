// What tests have in common: threads, children, signals, descriptors, clocks and /proc.
// Every function fails the test if it cannot do its job.
#pragma once

#include "test/support/test.h"

#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#ifdef __cplusplus
extern "C" {
#else
#include <stdatomic.h>
#endif

enum { KIB = 1 << 10, PAGE = 4 * KIB, MIB = 1 << 20 };
enum { US = 1000, MS = 1000 * US, SECOND = 1000 * MS }; // in nanoseconds
enum { FOREVER = 3600, FOREVER_MS = FOREVER * 1000 };   // longer than any test may take
enum { NOBODY = 65534, NICEST = 19, FIRST_FREE_FD = STDERR_FILENO + 1 };
enum { MOST_PS = 8, MORE_THAN_PS }; // the highest GOMAXPROCS at which tests run
enum { KERNEL_SIGSET_SIZE = 8 };

// Threads (tasks.c)

typedef long job(long argument);

struct task {
    pthread_t thread;
    pid_t id; // set by the time `start` returns
    bool done;
    job *run;
    long argument, result;
    int error;
};

struct task *start(job *run, long argument);
// Starts a task that must block, and returns once it has.
struct task *start_blocked(job *run, long argument);
struct task *start_sleeper(void); // blocked until it is cancelled
bool is_done(const struct task *task);
// Joins the task, and returns its result with its errno.
long finish(struct task *task);
long in_thread(job *run, long argument);
// Cancels and joins a task that must not end in any other way.
void cancel(struct task *task);
// Returns once the process's other threads have stopped running.
void settle(void);
// Starts `count` tasks without waiting for any; `finish_all` joins them and adds up their results.
struct task *start_all(long count, job *run, long argument);
long finish_all(struct task *tasks, long count);
// Jobs: compute without any call until `stop_spinning`; sleep until cancelled; return the argument.
long spin(long unused);
void stop_spinning(void);
long sleep_forever(long unused);
long identity(long value);
long raise_signal(long number);
long run_nice_threads(long count); // lowers its own priority, runs so many threads, and counts them
void *do_nothing(void *unused);    // for pthread_create
cpu_set_t only_processor(int processor);
void pin_to_processor(int processor);

// Child processes (children.c)

// Forks a child that exits with the job's result.
pid_t start_child(job *run, long argument);
// The child's exit code, or minus the signal that killed it.
int finish_child(pid_t child);
int in_child(job *run, long argument);

// Memory (memory.c)

void *shared_memory(size_t size);
void *private_memory(size_t size, int protection);

// Rights (rights.c)

bool is_root(void);
bool has_capability(int capability);
// Sets the soft limit and returns the old one.
rlim_t set_limit(int resource, rlim_t value);
// Installs a seccomp filter on the calling thread under which one system call fails.
void deny_call(int number, int error);
// The same, but only when the argument at `index`, masked, has this value.
void deny_call_if(int number, int index, unsigned mask, unsigned value, int error);

// Signals (signals.c)

enum { ALTERNATE_STACK_SIZE = 16 * PAGE };

typedef void handler(int number, siginfo_t *info, void *context);

void handle(int number, handler *function, int flags);
// Installs a handler that only records the delivery, for the three functions that follow.
void record(int number, int flags);
int deliveries(int number);
pid_t last_taker(int number);
const siginfo_t *last_info(int number);
sigset_t only(int number);
void block(int number);
void unblock(int number);
void block_every_signal(void);
bool is_blocked(int number);
bool is_pending(int number);
// Blocks the signal and opens a signalfd for it.
int signal_descriptor(int number);
// Gives the calling thread a new alternate stack, and returns its lowest address.
char *use_alternate_stack(int flags);
long alternate_flags(long unused); // a job: the ss_flags of the caller's alternate stack
// Records a SIGALRM every 5 ms from now on.
void start_ticking(int flags);
// Signals the task until it ends, since one signal may come before its call.
void interrupt(struct task *task, int number);

// Descriptors (descriptors.c)

// What is written to `far` is read from `near`.
struct pair {
    int near, far;
};

struct pair pipe_pair(void);
struct pair fifo_pair(void);
struct pair unix_pair(void);
struct pair unix_datagram_pair(void);
struct pair tcp_pair(void);
struct pair udp_pair(void);
struct pair terminal_pair(void); // `near` is the terminal, in raw mode
int loopback_socket(int type);   // bound to a port of its own
int tcp_listener(void);
int connect_to(int fd, int listener);
int dial(int listener);
int temporary_file(void);
int message_queue(void);             // holds one message of one byte
int reopen(int fd);                  // the same file, but another open file description
const char *descriptor_path(int fd); // under /proc
struct pair locked_file(void);       // one file opened twice; `far` holds an exclusive flock
// An epoll that watches one descriptor, and gives that descriptor as the event's data.
int epoll_for(int fd, unsigned events);
void add_to_epoll(int epoll, int fd, unsigned events);
void set_linger(int fd, int seconds);
void set_option(int fd, int level, int name, int value);
void set_timeout(int fd, int name, long milliseconds);
void set_nonblocking(int fd, bool on);
bool is_nonblocking(int fd);
// Writes until the descriptor takes no more, and returns how much it took.
long fill(int fd);
void drain(int fd);
void put(int fd, const char *text);
// Jobs: one byte, or -1 with errno, or 0 at the end; the result of writing one byte.
long get_byte(long fd);
long put_byte(long fd);
// Jobs: the result of one write of MIB bytes; the number of bytes before the end.
long write_mebibyte(long fd);
long read_to_end(long fd);
// Jobs: the result of accept; the first byte of the next connection.
long accept_one(long listener);
long serve_one(long listener);
// Jobs that wait with no timeout: poll's events; the descriptor in an epoll's next event; flock's result.
long await_readable(long fd);
long next_epoll_event(long epoll);
long take_shared_lock(long fd);

// Clocks (clocks.c)

long now(clockid_t clock); // in nanoseconds
struct timespec after(clockid_t clock, long milliseconds);
// Computes until the calling thread has used this much more CPU.
void burn(long milliseconds);

// The kernel's view (observe.c)

// The start of a file, valid until the thread's next call; NULL if it cannot be read.
__attribute__((format(printf, 1, 2))) const char *slurp(const char *format, ...);
// The number that follows `key`.
long field(const char *text, const char *key);
long own_status(const char *key); // a field of /proc/self/status
long mapping_limit(void);
long kernel_threads(void);
// Adds up a measure of each kernel thread's status file.
long sum_over_kernel_threads(pid_t process, long (*measure)(const char *status));
long running_kernel_threads(void);
bool kernel_is_at_least(int major, int minor);

#ifdef __cplusplus
}
#endif
