// A thread that sleeps in a page fault holds no other thread up.
#include "test/support/support.h"

#include <linux/userfaultfd.h>
#include <sys/ioctl.h>

static int open_userfaultfd(void) {
    return (int)syscall(SYS_userfaultfd, UFFD_USER_MODE_ONLY);
}

static bool has_userfaultfd(void) {
    return close(open_userfaultfd()) == 0;
}

static long touch(long address) {
    return *(volatile char *)address;
}

TEST(threads_asleep_in_a_page_fault_let_others_run, .needs = has_userfaultfd) {
    static char contents[PAGE] __attribute__((aligned(PAGE))) = {3};
    struct uffd_msg message;
    int fd = open_userfaultfd();
    long page = (long)private_memory(PAGE, PROT_READ | PROT_WRITE);
    OK(ioctl(fd, UFFDIO_API, &(struct uffdio_api){.api = UFFD_API}));
    OK(ioctl(fd, UFFDIO_REGISTER,
             &(struct uffdio_register){.range = {page, PAGE}, .mode = UFFDIO_REGISTER_MODE_MISSING}));
    struct task *touchers = start_all(10, touch, page);
    nap(50);
    EXPECT_EQ(read(fd, &message, sizeof message), sizeof message);
    OK(ioctl(fd, UFFDIO_COPY, &(struct uffdio_copy){.dst = page, .src = (long)contents, .len = PAGE}));
    EXPECT_EQ(finish_all(touchers, 10), 10 * 3);
}
