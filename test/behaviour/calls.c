// How to make each call block, and how to let it go. The flags follow signal(7) and pthreads(7).
#include "test/behaviour/calls.h"

#include <linux/futex.h>
#include <mqueue.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/file.h>
#include <sys/inotify.h>
#include <sys/msg.h>
#include <sys/sem.h>
#include <sys/sendfile.h>
#include <sys/signalfd.h>
#include <sys/timerfd.h>
#include <sys/uio.h>
#include <sys/un.h>

#define WAKE_SIGNAL (SIGRTMIN + 5)

// Each of these is one expression on the scene `s`.
#define BLOCK(name, ...)                                                                                     \
    static long name(__attribute__((unused)) struct scene *s) {                                              \
        return __VA_ARGS__;                                                                                  \
    }
#define STEP(name, ...)                                                                                      \
    static void name(__attribute__((unused)) struct scene *s) {                                              \
        __VA_ARGS__;                                                                                         \
    }

#define BYTE ((char[1]){0})
#define VECTOR (&(struct iovec){BYTE, 1})
#define MESSAGE                                                                                              \
    { .msg_iov = VECTOR, .msg_iovlen = 1 }
#define LONG_TIME (&(struct timespec){FOREVER, 0})
#define EVENT (&(struct epoll_event){.events = EPOLLIN})
#define READABLE (&(struct pollfd){s->pair.near, POLLIN, 0})

static long one_if(long result, long wanted) {
    if (result == -1)
        return -1;
    EXPECT_EQ(result, wanted);
    return 1;
}

// For functions that return their error.
static long one_unless(int error) {
    errno = error;
    return error ? -1 : 1;
}

// Reading

STEP(feed, put(s->pair.far, "\n"))
STEP(limit_receiving, set_timeout(s->pair.near, SO_RCVTIMEO, FOREVER_MS))
BLOCK(do_read, read(s->pair.near, BYTE, 1))
BLOCK(do_readv, readv(s->pair.near, VECTOR, 1))
BLOCK(do_preadv2, preadv2(s->pair.near, VECTOR, 1, -1, 0))
BLOCK(do_recv, recv(s->pair.near, BYTE, 1, 0))
BLOCK(do_recvmsg, recvmsg(s->pair.near, &(struct msghdr)MESSAGE, 0))
BLOCK(do_recvmmsg, recvmmsg(s->pair.near, &(struct mmsghdr){.msg_hdr = MESSAGE}, 1, 0, NULL))
// A jump out of the locking form would leave the stream locked, and exit waiting for it.
BLOCK(do_fgets, fgets_unlocked((char[8]){0}, 8, fdopen(s->pair.near, "r")) ? 1 : -1)
BLOCK(read_record,
      read(s->other, &(struct signalfd_siginfo){0}, sizeof(struct signalfd_siginfo)) > 0 ? 1 : -1)

STEP(open_eventfd, s->other = MUST(eventfd(0, 0)))
STEP(post_eventfd, OK(eventfd_write(s->other, 1)))
STEP(open_timerfd, s->other = MUST(timerfd_create(CLOCK_MONOTONIC, 0)))
STEP(arm_timerfd, OK(timerfd_settime(s->other, 0, &(struct itimerspec){.it_value = {0, 1}}, NULL)))
STEP(block_wake_signal, block(WAKE_SIGNAL))
STEP(send_wake_signal, OK(kill(getpid(), WAKE_SIGNAL)))

STEP(open_signalfd, s->other = signal_descriptor(WAKE_SIGNAL))

static void watch_pipe(struct scene *s) {
    s->other = MUST(inotify_init());
    MUST(inotify_add_watch(s->other, descriptor_path(s->pair.far), IN_MODIFY));
}

// Writing

STEP(choke, fill(s->pair.far))
STEP(relieve, drain(s->pair.near))
STEP(choke_with_timeout, choke(s), set_timeout(s->pair.far, SO_SNDTIMEO, FOREVER_MS))
// Before Linux 6.5 a full Unix socket still takes pages onto its last buffer.
static void choke_with_file(struct scene *s) {
    choke(s);
    s->other = temporary_file();
    put(s->other, "x");
    set_nonblocking(s->pair.far, true);
    while (sendfile(s->pair.far, s->other, &(off_t){0}, 1) > 0)
        continue;
    set_nonblocking(s->pair.far, false);
}
STEP(open_sink, s->other = pipe_pair().far)
BLOCK(do_write, write(s->pair.far, BYTE, 1))
BLOCK(do_writev, writev(s->pair.far, VECTOR, 1))
BLOCK(do_send, send(s->pair.far, BYTE, 1, 0))
BLOCK(do_sendmsg, sendmsg(s->pair.far, &(struct msghdr)MESSAGE, 0))
BLOCK(do_sendmmsg, sendmmsg(s->pair.far, &(struct mmsghdr){.msg_hdr = MESSAGE}, 1, 0))
BLOCK(do_sendfile, sendfile(s->pair.far, s->other, &(off_t){0}, 1))
BLOCK(do_splice, splice(s->pair.near, NULL, s->other, NULL, 1, 0))

// Connections

STEP(open_listener, s->pair.near = tcp_listener())
STEP(open_timed_listener, open_listener(s), limit_receiving(s))
STEP(call_listener, dial(s->pair.near))
STEP(make_room, MUST(accept(s->pair.near, NULL, NULL)))
BLOCK(do_accept, accept(s->pair.near, NULL, NULL) < 0 ? -1 : 1)
BLOCK(do_accept4, accept4(s->pair.near, NULL, NULL, SOCK_CLOEXEC) < 0 ? -1 : 1)
BLOCK(do_connect, one_if(connect_to(s->pair.far, s->pair.near), 0))

static void fill_backlog(struct scene *s) {
    s->pair = (struct pair){MUST(socket(AF_UNIX, SOCK_STREAM, 0)), MUST(socket(AF_UNIX, SOCK_STREAM, 0))};
    OK(bind(s->pair.near, (struct sockaddr *)&(struct sockaddr_un){.sun_family = AF_UNIX},
            sizeof(sa_family_t))); // the kernel picks a name
    OK(listen(s->pair.near, 0));
    OK(connect_to(MUST(socket(AF_UNIX, SOCK_STREAM, 0)), s->pair.near));
}

// Waiting for readiness

static fd_set *just(int fd, fd_set *set) {
    FD_SET(fd, set);
    return set;
}

#define READ_SET just(s->pair.near, &(fd_set){{0}})

STEP(open_epoll, s->other = epoll_for(s->pair.near, EPOLLIN))
BLOCK(do_poll, poll(READABLE, 1, -1))
BLOCK(do_timed_poll, poll(READABLE, 1, FOREVER_MS))
BLOCK(do_ppoll, ppoll(READABLE, 1, LONG_TIME, NULL))
BLOCK(do_select, select(s->pair.near + 1, READ_SET, NULL, NULL, NULL))
BLOCK(do_pselect, pselect(s->pair.near + 1, READ_SET, NULL, NULL, LONG_TIME, NULL))
BLOCK(do_epoll_wait, epoll_wait(s->other, EVENT, 1, -1))
BLOCK(do_epoll_pwait, epoll_pwait(s->other, EVENT, 1, FOREVER_MS, NULL))
BLOCK(do_epoll_pwait2, epoll_pwait2(s->other, EVENT, 1, LONG_TIME, NULL))

// Sleeping, and waiting for signals

BLOCK(do_nanosleep, nanosleep(LONG_TIME, NULL))
BLOCK(do_pause, pause())
BLOCK(do_empty_poll, poll(NULL, 0, -1))

static long sleep_until(__attribute__((unused)) struct scene *s) {
    struct timespec deadline = after(CLOCK_REALTIME, FOREVER_MS);
    return one_unless(clock_nanosleep(CLOCK_REALTIME, TIMER_ABSTIME, &deadline, NULL));
}

static long do_sigsuspend(__attribute__((unused)) struct scene *s) {
    sigset_t mask;
    OK(pthread_sigmask(SIG_BLOCK, NULL, &mask));
    return sigsuspend(&mask);
}

static long do_sigtimedwait(__attribute__((unused)) struct scene *s) {
    sigset_t set = only(WAKE_SIGNAL);
    return one_if(sigtimedwait(&set, NULL, LONG_TIME), WAKE_SIGNAL);
}

static long do_sigwait(__attribute__((unused)) struct scene *s) {
    sigset_t set = only(WAKE_SIGNAL);
    return one_unless(sigwait(&set, &(int){0}));
}

// Futexes and what glibc builds on them

STEP(share_word, s->word = shared_memory(PAGE))
STEP(wake_private, *s->word = 1, MUST(syscall(SYS_futex, s->word, FUTEX_WAKE_PRIVATE, 1)))
STEP(wake_shared, *s->word = 1, MUST(syscall(SYS_futex, s->word, FUTEX_WAKE, 1)))
STEP(post_semaphore, OK(sem_post(&s->semaphore)))
STEP(hold_mutex, OK(pthread_mutex_lock(&s->mutex)))
STEP(drop_mutex, OK(pthread_mutex_unlock(&s->mutex)))
STEP(signal_condition, hold_mutex(s), *s->word = 1, drop_mutex(s); OK(pthread_cond_signal(&s->condition)))
BLOCK(wait_private, one_if(syscall(SYS_futex, s->word, FUTEX_WAIT_PRIVATE, 0, NULL), 0))
BLOCK(wait_timed, one_if(syscall(SYS_futex, s->word, FUTEX_WAIT_PRIVATE, 0, LONG_TIME), 0))
BLOCK(wait_shared, one_if(syscall(SYS_futex, s->word, FUTEX_WAIT, 0, NULL), 0))
BLOCK(do_sem_wait, one_if(sem_wait(&s->semaphore), 0))
BLOCK(do_mutex_lock, one_unless(pthread_mutex_lock(&s->mutex)))

static long do_sem_timedwait(struct scene *s) {
    struct timespec deadline = after(CLOCK_REALTIME, FOREVER_MS);
    return one_if(sem_timedwait(&s->semaphore, &deadline), 0);
}

static long do_cond_wait(struct scene *s) {
    hold_mutex(s);
    while (!*s->word)
        OK(pthread_cond_wait(&s->condition, &s->mutex));
    drop_mutex(s);
    return 1;
}

// Children, file locks and IPC

static void fork_reader(struct scene *s) {
    s->other = MUST(fork());
    if (s->other == 0) {
        close(s->pair.far);
        _exit(get_byte(s->pair.near) < 0);
    }
}

// IPC objects outlive the process unless they are removed.
static void remove_queue(__attribute__((unused)) int status, void *id) {
    msgctl(*(int *)id, IPC_RMID, NULL);
}

static void remove_semaphore(__attribute__((unused)) int status, void *id) {
    semctl(*(int *)id, 0, IPC_RMID);
}

#define WRITE_LOCK (&(struct flock){.l_type = F_WRLCK})

STEP(hold_record_lock, OK(fcntl(s->pair.far, F_OFD_SETLK, WRITE_LOCK)))
STEP(close_holder, OK(close(s->pair.far)))
STEP(open_queue, s->other = MUST(msgget(IPC_PRIVATE, 0600)), on_exit(remove_queue, &s->other))
STEP(open_semaphore, s->other = MUST(semget(IPC_PRIVATE, 1, 0600)), on_exit(remove_semaphore, &s->other))
STEP(do_msgsnd, OK(msgsnd(s->other, &(struct msgbuf){.mtype = 1}, 1, 0)))
STEP(raise_semaphore, OK(semop(s->other, &(struct sembuf){.sem_op = 1}, 1)))
STEP(open_posix_queue, s->other = message_queue())
STEP(do_mq_send, OK(mq_send(s->other, BYTE, 1, 0)))
BLOCK(do_waitpid, one_if(waitpid(s->other, NULL, 0), s->other))
BLOCK(do_waitid, one_if(waitid(P_PID, s->other, &(siginfo_t){0}, WEXITED), 0))
BLOCK(do_flock, one_if(flock(s->pair.near, LOCK_EX), 0))
BLOCK(do_record_lock, one_if(fcntl(s->pair.near, F_OFD_SETLKW, WRITE_LOCK), 0))
BLOCK(do_msgrcv, msgrcv(s->other, &(struct msgbuf){0}, 1, 0, 0))
BLOCK(do_semop, one_if(semop(s->other, &(struct sembuf){.sem_op = -1}, 1), 0))
BLOCK(do_mq_receive, mq_receive(s->other, BYTE, 1, NULL))

enum { SLOW_IO = RESTARTS | CANCELS, IO = SLOW_IO | PARKS, WAIT = CANCELS | PARKS };

const struct call calls[] = {
    {"read, TCP", tcp_pair, NULL, do_read, feed, IO},
    {"read, UDP", udp_pair, NULL, do_read, feed, IO},
    {"read, Unix socket", unix_pair, NULL, do_read, feed, IO},
    {"read, pipe", pipe_pair, NULL, do_read, feed, IO},
    {"read, FIFO", fifo_pair, NULL, do_read, feed, SLOW_IO},
    {"read, terminal", terminal_pair, NULL, do_read, feed, SLOW_IO},
    {"read, eventfd", NULL, open_eventfd, read_record, post_eventfd, SLOW_IO},
    {"read, timerfd", NULL, open_timerfd, read_record, arm_timerfd, SLOW_IO},
    {"read, signalfd", NULL, open_signalfd, read_record, send_wake_signal, SLOW_IO},
    {"read, inotify", fifo_pair, watch_pipe, read_record, feed, SLOW_IO},
    {"read, SO_RCVTIMEO", tcp_pair, limit_receiving, do_read, feed, WAIT},
    {"readv", tcp_pair, NULL, do_readv, feed, IO},
    {"preadv2", pipe_pair, NULL, do_preadv2, feed, SLOW_IO},
    {"recv", tcp_pair, NULL, do_recv, feed, IO},
    {"recv, SO_RCVTIMEO", unix_pair, limit_receiving, do_recv, feed, WAIT},
    {"recvmsg", unix_datagram_pair, NULL, do_recvmsg, feed, IO},
    {"recvmmsg", udp_pair, NULL, do_recvmmsg, feed, IO},
    {"fgets", tcp_pair, NULL, do_fgets, feed, IO},
    {"write, Unix socket", unix_pair, choke, do_write, relieve, IO},
    {"write, pipe", pipe_pair, choke, do_write, relieve, IO},
    {"write, FIFO", fifo_pair, choke, do_write, relieve, SLOW_IO},
    {"writev", unix_pair, choke, do_writev, relieve, IO},
    {"send", unix_datagram_pair, choke, do_send, relieve, IO},
    {"send, SO_SNDTIMEO", unix_pair, choke_with_timeout, do_send, relieve, WAIT},
    {"sendmsg", unix_pair, choke, do_sendmsg, relieve, IO},
    {"sendmmsg", unix_pair, choke, do_sendmmsg, relieve, IO},
    {"sendfile", unix_pair, choke_with_file, do_sendfile, relieve, RESTARTS | PARKS},
    {"splice", tcp_pair, open_sink, do_splice, feed, SLOW_IO},
    {"accept", NULL, open_listener, do_accept, call_listener, IO},
    {"accept4", NULL, open_listener, do_accept4, call_listener, IO},
    {"accept, SO_RCVTIMEO", NULL, open_timed_listener, do_accept, call_listener, WAIT},
    {"connect, Unix socket", NULL, fill_backlog, do_connect, make_room, SLOW_IO},
    {"poll", tcp_pair, NULL, do_poll, feed, WAIT},
    {"poll, timed", pipe_pair, NULL, do_timed_poll, feed, WAIT},
    {"poll, no descriptors", NULL, NULL, do_empty_poll, NULL, WAIT},
    {"ppoll", unix_pair, NULL, do_ppoll, feed, WAIT},
    {"select", tcp_pair, NULL, do_select, feed, WAIT},
    {"pselect", pipe_pair, NULL, do_pselect, feed, WAIT},
    {"epoll_wait", tcp_pair, open_epoll, do_epoll_wait, feed, WAIT},
    {"epoll_pwait", pipe_pair, open_epoll, do_epoll_pwait, feed, WAIT},
    {"epoll_pwait2", unix_pair, open_epoll, do_epoll_pwait2, feed, WAIT},
    {"nanosleep", NULL, NULL, do_nanosleep, NULL, WAIT},
    {"clock_nanosleep, absolute", NULL, NULL, sleep_until, NULL, WAIT},
    {"pause", NULL, NULL, do_pause, NULL, WAIT},
    {"sigsuspend", NULL, NULL, do_sigsuspend, NULL, WAIT},
    {"sigtimedwait", NULL, block_wake_signal, do_sigtimedwait, send_wake_signal, WAIT},
    {"sigwait", NULL, block_wake_signal, do_sigwait, send_wake_signal, PERSISTS | WAIT},
    {"futex", NULL, NULL, wait_private, wake_private, RESTARTS | PARKS},
    {"futex, timed", NULL, NULL, wait_timed, wake_private, PARKS},
    {"futex, no private flag", NULL, NULL, wait_shared, wake_shared, RESTARTS | PARKS},
    {"futex, shared memory", NULL, share_word, wait_shared, wake_shared, RESTARTS},
    {"sem_wait", NULL, NULL, do_sem_wait, post_semaphore, IO},
    {"sem_timedwait", NULL, NULL, do_sem_timedwait, post_semaphore, WAIT},
    {"pthread_mutex_lock", NULL, hold_mutex, do_mutex_lock, drop_mutex, PERSISTS | PARKS},
    {"pthread_cond_wait", NULL, NULL, do_cond_wait, signal_condition, PERSISTS | WAIT},
    {"waitpid", pipe_pair, fork_reader, do_waitpid, feed, SLOW_IO},
    {"waitid", pipe_pair, fork_reader, do_waitid, feed, SLOW_IO},
    {"flock", locked_file, NULL, do_flock, close_holder, RESTARTS},
    {"fcntl, F_OFD_SETLKW", locked_file, hold_record_lock, do_record_lock, close_holder, SLOW_IO},
    {"msgrcv", NULL, open_queue, do_msgrcv, do_msgsnd, CANCELS},
    {"semop", NULL, open_semaphore, do_semop, raise_semaphore, 0},
    {"mq_receive", NULL, open_posix_queue, do_mq_receive, do_mq_send, SLOW_IO},
};
_Static_assert(COUNT(calls) == CALLS, "CALLS is the number of rows");

const char *call_name(int row) {
    return calls[row].name;
}

struct scene *set_scene(int row) {
    struct scene *scene = malloc(sizeof *scene);
    EXPECT(scene);
    *scene = (struct scene){.call = &calls[row],
                            .word = calloc(1, sizeof *scene->word),
                            .mutex = PTHREAD_MUTEX_INITIALIZER,
                            .condition = PTHREAD_COND_INITIALIZER};
    OK(sem_init(&scene->semaphore, 0, 0));
    if (scene->call->open)
        scene->pair = scene->call->open();
    if (scene->call->prepare)
        scene->call->prepare(scene);
    return scene;
}

long play(long scene) {
    struct scene *s = (struct scene *)scene;
    return s->call->block(s);
}
