// Signals. Masks, pending sets and alternate stacks are records in each thread.
//
// An M's real mask blocks everything but faults, SIGURG and SIGSYS, so process signals wait in the kernel
// until the router has found a thread to take them. An M that a G owns mirrors that G's mask for the
// signals that no router would see.
#pragma once

#include "shim/thread.h"

enum {
    SIGNAL_COUNT = 64,
    SIGNAL_CANCEL = 32, // only glibc itself blocks this one, and then all the others with it
    SIGNAL_SET_IDS = 33,
};
#define STACK_AUTODISARM (1U << 31)
#define SIGNAL_BIT(number) (UINT64_C(1) << ((number)-1))
#define SIGNALS_UNBLOCKABLE (SIGNAL_BIT(SIGKILL) | SIGNAL_BIT(SIGSTOP))
#define SIGNALS_FAULTS                                                                                       \
    (SIGNAL_BIT(SIGSEGV) | SIGNAL_BIT(SIGBUS) | SIGNAL_BIT(SIGILL) | SIGNAL_BIT(SIGFPE) |                    \
     SIGNAL_BIT(SIGTRAP) | SIGNAL_BIT(SIGSYS))
#define SIGNALS_OPEN (SIGNALS_FAULTS | SIGNAL_BIT(SIGURG)) // on every M

// ---- Dispositions (signal_action.c) ----

struct action { // the kernel's struct sigaction
    uintptr_t handler;
    uint64_t flags;
    uintptr_t restorer;
    uint64_t mask;
};

enum { HANDLER_DEFAULT, HANDLER_IGNORE };

extern struct lock action_lock; // held across fork

extern _Atomic uint64_t signals_handled;

void action_adopt_all(void);
bool action_ignores(int number);
bool action_is_default(int number);
// Returns the action for a delivery, and honours SA_RESETHAND.
struct action action_take(int number);
void action_set_default(int number);
void action_clear_handlers(void); // as CLONE_CLEAR_SIGHAND does
// Gives the kernel the program's own dispositions, in a child that is not an M.
void action_go_native(bool without_handlers);
// Around exec, which keeps only SIG_IGN.
void action_expose_ignored(bool expose);
// Stops or kills the process. A core shows the registers of `t`, if given.
void action_perform_default(struct thread *t, const siginfo_t *info);

// ---- Pending signals (signal_queue.c) ----

extern struct signal_queue process_signals; // those taken from the kernel, or never given to it

// Returns 0 or -EAGAIN. A standard signal that is pending already is dropped.
long queue_add_locked(struct signal_queue *queue, const siginfo_t *info);
// Finds the first of `set` in the kernel's order, and returns its number or 0.
int queue_take(struct signal_queue *queue, uint64_t set, siginfo_t *info);
bool queue_peek(struct signal_queue *queue, int number, siginfo_t *info);
void queue_discard(struct signal_queue *queue, uint64_t set);
void queue_discard_everywhere(uint64_t set);
void queue_after_fork(struct thread *t);

// The thread's signals, then the process's.
int signal_take(struct thread *t, uint64_t set, siginfo_t *info);

static inline uint64_t signal_pending(const struct thread *t) {
    return t->signals.pending | process_signals.pending;
}

// Whether a signal is waiting to interrupt the thread's call.
static inline bool signal_is_due(const struct thread *t) {
    return load_relaxed(&t->signals.pending) & ~load_relaxed(&t->mask) ||
           (load_relaxed(&t->g.attention) & ATTEND_SIGNAL &&
            process_signals.pending & ~load_relaxed(&t->mask));
}

// ---- Sending and routing (signal_send.c, signal_route.c) ----

long signal_thread(struct thread *target, int id, const siginfo_t *info);
// Queues it here and alerts a thread that can take it, if there is one.
long signal_process(const siginfo_t *info);
bool signal_has_taker(int number);
// Signals that every thread is known to block. A thread that starts to accept some must say so.
extern _Atomic uint64_t signals_refused;

static inline void signal_note_accepted(uint64_t set) {
    if (unlikely(signals_refused & set))
        signals_refused &= ~set;
}

// Finds takers for the signals that wait in the kernel.
void signal_route(void);
// Another process may have sent a signal before whatever ended the thread's call. Natively its handler would
// run before the call returns, so this does not leave it to a router that may be slower.
void signal_catch_up(const struct thread *t);
// Finds other takers for pending process signals in `set`, which the caller no longer accepts.
void signal_retarget(uint64_t set);
// Signals that the router has stopped watching, because none could take them or one is queued here.
extern _Atomic uint64_t signals_unwatched;
void signal_router_reset(void);
struct file *signal_router_file(void);

// Takes what the kernel has sent this M for the call just made: SIGPIPE or SIGXFSZ.
void signal_collect(struct thread *t);
// At activation: main is about to leave the kernel thread that its pending signals are queued on.
void signal_adopt_pending(struct thread *t);
void signal_serve_inbox(void);
long signal_take_from_kernel(uint64_t set, siginfo_t *info);

// ---- Masks (signal_mask.c) ----

void signal_set_mask(struct thread *t, uint64_t mask);
// For the rest of the call, as in ppoll. A NULL address leaves the mask. Returns 0 or an error.
long signal_set_temporary_mask(struct thread *t, uintptr_t address, size_t size);
// The signals that the thread's M does not take for it, whatever its mask.
uint64_t signal_left_to_router(const struct thread *t);
// Makes the M's real mask right for `t`, its G, or for none.
void signal_sync_mask(struct thread *t);
// Main has left its domain, on whose router the Ms that Gs own may have relied.
void signal_sync_owned_masks(void);
// A timer or a descriptor may send this signal to a tied thread's M, where no router would see it.
void signal_note_aimed(long number);
void signal_set_real_mask(uint64_t mask);
// The kernel asks whether the caller blocks SIGTTIN and SIGTTOU. Undo with signal_sync_mask.
void signal_show_terminal_bits(struct thread *t);
long signal_set_alternate_stack(struct thread *t, const stack_t *stack);
int signal_stack_flags(const struct thread *t, uintptr_t sp);

// Shows the kernel one of each signal that is pending here, so that a signalfd finds them. The call in
// between must not block. `consumed` is a signal that it read, or 0.
uint64_t signal_lend(struct thread *t);
void signal_take_back(struct thread *t, uint64_t lent, int consumed);
// For a call during which the M may have SIGURG blocked. Undo with signal_take_back.
void signal_bar_kicks(void);

// ---- Delivery (signal_deliver.c, signal_frame_x86_64.c) ----

void signal_deliver(struct thread *t);
void signal_deliver_fault(struct thread *t);
// Delivers it even if it is blocked or ignored, in which case it kills.
void signal_force(struct thread *t, const struct fault *fault);

bool frame_push(struct thread *t, const struct action *action, const struct fault *signal, uint64_t mask);
// Puts the thread's registers in the processor with only `number` unblocked.
_Noreturn void frame_resume_to_die(struct thread *t, int number);
