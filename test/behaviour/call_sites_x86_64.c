// System calls made from outside glibc: generated code, unusual jumps and libraries that are loaded late.
#include "test/support/support.h"

#include <dlfcn.h>

typedef long raw_call(long first, long second, long third, long number);

static raw_call *generate_call(void) {
    static const unsigned char code[] = {0x48, 0x89, 0xc8, 0x0f, 0x05, 0xc3}; // mov %rcx, %rax; syscall; ret
    void *page = private_memory(PAGE, PROT_READ | PROT_WRITE);
    memcpy(page, code, sizeof code);
    OK(mprotect(page, PAGE, PROT_READ | PROT_EXEC));
    return (raw_call *)page;
}

static long use_generated_code(long fd) {
    enum { NO_SUCH_CALL = 9999 };
    raw_call *call = generate_call();
    char byte = 0;
    EXPECT_EQ(call(0, 0, 0, SYS_gettid), gettid());
    EXPECT_EQ(call(0, 0, 0, NO_SUCH_CALL), -ENOSYS);
    EXPECT_EQ(call(fd, (long)&byte, 1, SYS_read), 1);
    return byte;
}

TEST(generated_code_can_make_calls_even_with_every_signal_blocked) {
    block_every_signal();
    struct pair pair = tcp_pair();
    struct task *task = start_blocked(use_generated_code, pair.near);
    put(pair.far, "j");
    EXPECT_EQ(finish(task), 'j');
}

// The first entry runs straight into the call; the second jumps to the middle of that run.
long fall_into_call(void), jump_into_call(void);
__asm__(".pushsection .text\n"
        "fall_into_call: .cfi_startproc\n"
        "    mov $39, %eax\n" // getpid
        "1:  nop; syscall; ret\n"
        "jump_into_call: mov $186, %eax; jmp 1b; .cfi_endproc\n" // gettid
        ".popsection");

static long enter_both_ways(long unused) {
    return fall_into_call() == getpid() && jump_into_call() == gettid();
}

TEST(a_call_site_can_be_entered_in_the_middle) {
    EXPECT(in_thread(enter_both_ways, 0));
}

static long load_and_ask(long unused) {
    for (int i = 0; i < 20; i++) {
        void *plugin = dlopen(PLUGIN, RTLD_NOW);
        EXPECT(plugin);
        EXPECT_EQ(((long (*)(void))dlsym(plugin, "plugin_thread_id"))(), gettid());
        OK(dlclose(plugin));
    }
    return 0;
}

TEST(libraries_that_come_and_go_can_make_calls) {
    struct task *other = start(load_and_ask, 0);
    OK(in_thread(load_and_ask, 0));
    OK(finish(other));
}
