// Every inspection command explains a target or an argument that it cannot use.
#include "sched/inspect.h"
#include "test/inspect/control.h"

static const char *const commands[] = {"stat", "stacks", "top", "trace -o trace.json"};

static void expect_all_to_say(pid_t pid, const char *message) {
    for (size_t i = 0; i < COUNT(commands); i++) {
        RUN(1, "weft %s %d", commands[i], pid);
        EXPECT_IN(errors, message);
    }
}

TEST(not_weft) {
    expect_all_to_say(getpid(), "does not have Weft loaded");
}

TEST(no_such_process) {
    expect_all_to_say(INT32_MAX, "there is no process");
}

TEST(already_exited) {
    struct subject subject = start_subject("");
    OK(fclose(subject.to));
    OK(waitid(P_PID, subject.pid, &(siginfo_t){0}, WEXITED | WNOWAIT));
    expect_all_to_say(subject.pid, "has exited");
}

TEST(not_active) {
    struct subject subject = launch("exec weft run -- \"$SUBJECT\" 0 threadless");
    for (size_t i = 1; i < COUNT(commands); i++) {
        RUN(1, "weft %s %d", commands[i], subject.pid);
        EXPECT_IN(errors, "(no threads yet");
    }
}

TEST(not_permitted, .needs = is_root) {
    struct subject subject = start_subject("");
    RUN(0, "cp \"$(command -v weft)\" .");
    for (size_t i = 0; i < COUNT(commands); i++) {
        RUN(1, "setpriv --reuid %d ./weft %s %d", NOBODY, commands[i], subject.pid);
        EXPECT_IN(errors, "not permitted");
    }
}

TEST(another_layout) {
    struct subject subject = start_subject("");
    poke(&subject, subject.root + offsetof(struct weft_root, layout), WEFT_LAYOUT + 1, sizeof(uint32_t));
    expect_all_to_say(subject.pid, "another version of Weft");
}

#define IN_ROOT(field)                                                                                       \
    NO_POINTER, offsetof(struct weft_root, field), sizeof(__typeof__(((struct weft_root *)0)->field))
#define IN(pointer, record, field)                                                                           \
    offsetof(struct weft_root, pointer), offsetof(struct record, field),                                     \
        sizeof(__typeof__(((struct record *)0)->field))

enum { NO_POINTER = -1 };
enum { ITSELF = -2 }; // as a value: the record's own address

static const struct damage {
    const char *message;
    long pointer; // where the root points to the record, or NO_POINTER for the root
    size_t offset, size;
    long value;
} damages[] = {
    {"the root is missing", IN_ROOT(magic), 0},
    {"the status is unknown", IN_ROOT(status), 99},
    {"GOMAXPROCS is impossible", IN_ROOT(gomaxprocs), 0},
    {"the number of Gs is impossible", IN_ROOT(g_count), -1},
    {"a G cannot be read", IN_ROOT(g_count), 1 << 27},
    {"the size of a record is impossible", IN_ROOT(g_size), 1},
    {"the table of Gs cannot be read", IN_ROOT(g_chunks), 8},
    {"an M cannot be read", IN_ROOT(ms), 8},
    {"a G's state is unknown", IN(main_g, weft_g, state), 99},
    {"the list of Ms loops", IN(ms, weft_m, next), ITSELF},
    {"an M's role is unknown", IN(ms, weft_m, role), 99},
    {"the list of domains loops", IN(domains, weft_domain, next), ITSELF},
    {"number of Ps is impossible", IN(domains, weft_domain, p_count), -1},
    {"a P cannot be read", IN(domains, weft_domain, ps), 8},
};

static const char *damage_name(int row) {
    return damages[row].message;
}

TEST(corrupted, .rows = COUNT(damages), .row_name = damage_name) {
    const struct damage *damage = &damages[row];
    struct subject subject = start_subject("");
    freeze(&subject);
    unsigned long record =
        damage->pointer == NO_POINTER ? subject.root : peek(&subject, subject.root + damage->pointer);
    poke(&subject, record + damage->offset, damage->value == ITSELF ? record : (unsigned long)damage->value,
         damage->size);
    expect_all_to_say(subject.pid, damage->message);
    RUN(1, "weft stat %d", subject.pid);
    EXPECT_IN(errors, "corrupted");
    EXPECT_IN(RUN(0, "weft ps >list && grep -E '^ *%d ' list", subject.pid), "unreadable");
}

TEST(exits_or_execs_midway, .rows = 2) {
    struct subject subject = start_subject("");
    char command[96];
    snprintf(command, sizeof command, "exec weft stat %d --every 0.01 2>errors", subject.pid);
    struct subject watcher = launch(command);
    if (row == 0)
        OK(fclose(subject.to));
    else
        tell(&subject, 'e');
    while (fgetc(watcher.from) != EOF)
        continue;
    EXPECT_EQ(finish_child(watcher.pid), 1);
    EXPECT_IN(slurp("errors"), row == 0 ? "has exited" : "has executed another program");
}

TEST(not_a_core) {
    RUN(1, "weft stacks --core missing");
    EXPECT_IN(errors, "cannot read missing: No such file");
    RUN(1, "weft stacks --core \"$SUBJECT\"");
    EXPECT_IN(errors, "is not an x86-64 core file");
    RUN(1, ": >empty; weft stacks --core empty");
    EXPECT_IN(errors, "is not an x86-64 core file");
    RUN(1, "weft stacks --core .");
    EXPECT_IN(errors, "is not an x86-64 core file");
}

TEST(bad_arguments) {
    static const char *const cases[][2] = {
        {"ps 1", "Too many arguments"},
        {"stat", "give one PID"},
        {"stat 1 2", "give one PID"},
        {"stat nginx", "PID must be a whole number"},
        {"stat 1 --json --prometheus", "choose one"},
        {"stat 1 --every 0", "--every must be"},
        {"top", "give one PID"},
        {"stacks", "either a PID or --core"},
        {"stacks 1 --core core", "either a PID or --core"},
        {"stacks 1 --json --folded", "choose one"},
        {"trace 1", "-o FILE"},
        {"trace 1 -o x --seconds soon", "--seconds must be"},
        {"doctor --connections 0", "--connections must be"},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        RUN(2, "weft %s", cases[i][0]);
        EXPECT_IN(errors, cases[i][1]);
    }
}
