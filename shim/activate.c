// Activation: just before the first thread, the process becomes the main G on the leader, or stands down.
#include "shim/activate.h"

#include "sched/m.h"
#include "shim/blocks.h"
#include "shim/clone.h"
#include "shim/direct.h"
#include "shim/mappings.h"
#include "shim/memory.h"
#include "shim/next.h"
#include "shim/patch/patch.h"
#include "shim/pin.h"
#include "shim/signal.h"
#include "shim/survey.h"

#include <dlfcn.h>
#include <gnu/libc-version.h>
#include <limits.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/prctl.h>
#include <sys/rseq.h>
#include <unistd.h>

enum { REQUIRE_FAILED = 125, MOST_COMPLAINTS = 8, FIRST_RSEQ_BYTES = 32 };

static const char no_memory[] = "there is no memory left";
static struct thread main_thread;
static bool loaded;
static long inherited_filters;
static struct { const char *name, *accepted; } complaints[MOST_COMPLAINTS];
static size_t complaint_count;

unsigned thread_early_locks;
bool program_owns_dispatch;

static void note_complaint(const char *name, const char *accepted) {
    complaints[complaint_count].name = name;
    complaints[complaint_count++].accepted = accepted;
}

static void stay_native(enum weft_status status, const char *why) {
    text_format(weft_root.why, sizeof weft_root.why, "%s", why);
    weft_root.status = status;
}

static bool is_selected(void) {
    char path[PATH_MAX] = "";
    return !settings.only || settings_select(&settings, program_invocation_name) ||
           settings_select(&settings, (const char *)getauxval(AT_EXECFN)) ||
           (readlink("/proc/self/exe", path, sizeof path - 1) > 0 && settings_select(&settings, path));
}

// Early, as programs overwrite their environment. Another library's constructor may be earlier still.
__attribute__((constructor)) static void load(void) {
    if (loaded)
        return;
    int error = errno;
    loaded = true;
    next_resolve_all();
    settings_load(&settings, note_complaint);
    if (settings.off)
        stay_native(WEFT_OFF, "WEFT=off");
    else if (!is_selected())
        stay_native(WEFT_OFF, "not named in WEFT_ONLY");
    else
        inherited_filters = survey_seccomp_filters();
    errno = error;
}

// A thread's rseq area describes one kernel thread. With main's gone, glibc registers none for new threads.
static void unregister_rseq(void) {
    struct rseq *area = (struct rseq *)((char *)__builtin_thread_pointer() + __rseq_offset);
    if (__rseq_size && (sys(SYS_rseq, area, FIRST_RSEQ_BYTES, RSEQ_FLAG_UNREGISTER, RSEQ_SIG) == 0 ||
                        sys(SYS_rseq, area, __rseq_size, RSEQ_FLAG_UNREGISTER, RSEQ_SIG) == 0))
        area->cpu_id = (uint32_t)RSEQ_CPU_ID_REGISTRATION_FAILED;
}

static void find_vdso_clock(void) {
    void *vdso = getauxval(AT_SYSINFO_EHDR) ? dlopen("linux-vdso.so.1", RTLD_LAZY | RTLD_NOLOAD) : NULL;
    void *function = vdso ? dlsym(vdso, "__vdso_clock_gettime") : NULL;
    if (function)
        clock_vdso = (int (*)(clockid_t, struct timespec *))function;
}

// Everything that needs libc, which must not be called between the patching and the start of the runtime.
static void prepare(void) {
    struct code own = survey_code((void *)activate_slowly), libc = survey_code((void *)gnu_get_libc_version);
    runtime_code_start = own.start;
    runtime_code_size = own.end - own.start;
    context_init(libc.start, libc.sse_only ? libc.end : libc.start);
    find_vdso_clock();
    weft_root.gomaxprocs = (uint32_t)(settings.procs ? settings.procs : survey_procs());
    weft_root.calls = (uintptr_t)calls;
    weft_root.call_size = sizeof *calls;
    mappings_adopted(survey_shared_mappings(mappings_adopt));
    blocks_start(libc.start, libc.end);
    if (survey_memory_is_rationed())
        memory_stop_caching();
}

static void adopt_main(struct thread *t) {
    size_t size = 0;
    t->g.pub.tls = (uintptr_t)__builtin_thread_pointer();
    t->locks = thread_early_locks;
    t->g.bound_for = WEFT_CAUSE_REQUESTED;
    sys(SYS_prctl, PR_GET_NAME, t->g.pub.name);
    sys(SYS_get_robust_list, 0, &t->robust_list, &size);
    sys(SYS_sigaltstack, 0, &t->alternate_stack);
    t->alternate_stack.ss_flags &= ~SS_ONSTACK;
}

// With every signal blocked.
static const char *start(struct thread *t) {
    const char *cause =
        program_owns_dispatch ? "the program uses Syscall User Dispatch" : survey_obstacle(inherited_filters);
    if (cause)
        return cause;
    if (sys(SYS_prctl, PR_SET_SYSCALL_USER_DISPATCH, PR_SYS_DISPATCH_OFF, 0, 0, 0) < 0)
        return "the kernel has no Syscall User Dispatch, which needs Linux 5.11";
    prepare();
    adopt_main(t);
    struct m *m = m_alloc();
    int error = m && runtime_start(t, m, NULL) ? patch_loaded_objects((void *)activate_slowly) : -ENOMEM;
    if (error) {
        cpu_set_self(NULL);
        return error == -ENOMEM ? no_memory : "mprotect is refused, as under MemoryDenyWriteExecute";
    }
    patch_counts(&weft_root.sites_patched, &weft_root.sites_skipped);
    unregister_rseq();
    weft_root.status = WEFT_ACTIVE;
    runtime_call(CALL_ADOPT, 0, 0, 0);
    direct_start();
    return NULL;
}

bool activate_slowly(void) {
    static _Atomic bool begun;
    load();
    if (weft_root.status != WEFT_NO_THREADS_YET || atomic_exchange(&begun, true))
        return true;
    int error = errno;
    for (size_t i = 0; i < complaint_count; i++)
        text_print("weft: ignoring %s: it must be %s\n", complaints[i].name, complaints[i].accepted);
    complaint_count = 0;
    main_thread.shown_mask = main_thread.mask = m_set_real_mask(~UINT64_C(0));
    const char *cause = start(&main_thread);
    errno = error;
    if (!cause)
        return true;
    m_set_real_mask(main_thread.mask);
    if (cause == no_memory) {
        begun = false;
        return false;
    }
    stay_native(WEFT_STOOD_DOWN, cause);
    if (!settings.require) {
        text_print("weft: standing down, threads stay native: %s\n", cause);
        return true;
    }
    text_print("weft: cannot run and WEFT_REQUIRE is set: %s\n", cause);
    _exit(REQUIRE_FAILED);
}
