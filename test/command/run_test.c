// The command's frame, and `weft run`.
#include "test/command/shell.h"

#include <sys/statvfs.h>

TEST(every_subcommand_has_help_with_an_example) {
    RUN(0, "names=$(weft --help | sed -n '/^Commands:/,/^$/s/^  \\([a-z]*\\) .*/\\1/p'); echo $names;"
           "for name in $names; do "
           "weft $name --help | grep -A9 '^Example' | grep -q \"weft $name\" || exit 1; done");
    EXPECT_IN(out, "run ab probe load ps stat top stacks trace doctor");
}

TEST(version_is_printed) {
    RUN(0, "weft --version | grep -E '^weft [0-9]+[.][0-9]+[.][0-9]+$'");
}

static const struct {
    const char *command, *message;
} misuses[] = {
    {"weft", "Usage: weft COMMAND"},
    {"weft rnu", "'rnu' is not a command"},
    {"weft run", "no command"},
    {"weft run --fast true", "--fast"},
    {"weft run --procs 0 true", "--procs must be a whole number from 1 to 1024, not '0'"},
    {"weft run --only , true", "WEFT_ONLY must be"},
    {"GOMAXPROCS=many weft run true", "GOMAXPROCS must be a whole number"},
    {"WEFT_DEBUG=loud weft run true", "schedtrace=MS"},
    {"ulimit -n 100; weft run --nofile 101 true", "hard limit of 100"},
    {"weft load", "--port is required"},
    {"weft load --port $PORT --mode rate", "needs --rate"},
    {"weft load --port $PORT --protocol ftp", "echo or http"},
    {"weft load --port $PORT --protocol http --path '/a b'", "--path must"},
    {"weft ab", "no command"},
    {"weft ab --connections 5 true", "need --port"},
    {"weft ab --port $PORT --connections 1,000 true", "--connections"},
    {"weft ab --port $PORT --duration nan true", "--duration"},
    {"weft ab --extract threads=x true", "parentheses"},
    {"weft probe nothing", "threads_count"},
};

TEST(misuse_exits_with_2_and_names_the_cause, .rows = COUNT(misuses)) {
    RUN(2, "%s", misuses[row].command);
    EXPECT_IN(errors, misuses[row].message);
}

TEST(run_becomes_the_command) {
    pid_t pid = shell_start("weft run -- sh -c 'echo $$; exit 7'");
    EXPECT_EQ(shell_finish(pid), 7);
    EXPECT_EQ(strtol(out, NULL, 10), pid);
    EXPECT_TEXT(errors, "");
}

TEST(options_become_settings_and_limits) {
    RUN(0, "weft run --procs 3 --require --only a,b --nofile 99 sh -c "
           "'echo $GOMAXPROCS $WEFT_REQUIRE $WEFT_ONLY $(ulimit -n)'");
    EXPECT_TEXT(out, "3 1 a,b 99\n");
}

TEST(other_preloads_stay_and_weft_is_added_once) {
    RUN(0, "LD_PRELOAD=libm.so.6 weft run weft run sh -c "
           "'test $LD_PRELOAD = libm.so.6:$(realpath $LIBRARY) && grep -q libweft /proc/$$/maps'");
}

TEST(commands_that_cannot_run_exit_as_in_a_shell) {
    RUN(127, "weft run no-such-command");
    RUN(126, "touch plain; weft run ./plain");
    RUN(126, "weft run /");
    RUN(127, "echo '#!/no/such/shell' >script; chmod +x script; weft run ./script");
    EXPECT_IN(errors, "interpreter");
}

TEST(a_static_command_gets_a_warning_or_with_require_an_error) {
    RUN(0, "weft run $STATIC");
    EXPECT_IN(errors, "statically linked");
    RUN(125, "weft run --require $STATIC");
    RUN(125, "cp $STATIC static; echo '#!./static' >script; chmod +x script; weft run --require ./script");
    EXPECT_IN(errors, "the interpreter of ./script, is statically linked");
}

TEST(a_foreign_command_is_named) {
    // Byte 18 is the machine, and 183 is AArch64.
    RUN(125,
        "cp /bin/true arm; printf '\\267' | dd of=arm bs=1 seek=18 conv=notrunc; weft run --require ./arm");
    EXPECT_IN(errors, "not an x86-64 program");
}

static bool can_make_setuid_files(void) {
    struct statvfs mount;
    return is_root() && statvfs("/tmp", &mount) == 0 && !(mount.f_flag & ST_NOSUID) &&
           field(slurp("/proc/self/status"), "NoNewPrivs:") == 0;
}

TEST(a_command_that_changes_ids_is_named, .needs = can_make_setuid_files) {
    RUN(125, "cp /bin/true x; chown %d:%d x; chmod u+s x; weft run --require ./x", NOBODY, NOBODY);
    EXPECT_IN(errors, "is setuid");
    RUN(125, "chmod u-s,g+s x; weft run --require ./x");
    EXPECT_IN(errors, "is setgid");
    RUN(1, "weft doctor --connections 10 -- ./x");
    EXPECT_IN(out, "fix: run a plain copy");
}

TEST(setuid_to_oneself_is_no_obstacle) {
    RUN(0, "cp /bin/true x; chmod u+s x; weft run --require ./x");
    EXPECT_TEXT(errors, "");
}

TEST(messages_carry_no_control_characters) {
    RUN(127, "weft run '\033[2Jcaf\303\251\377'");
    EXPECT_IN(errors, "\\x1b[2Jcaf\303\251\\xff");
}

TEST(setup_names_its_groups) {
    RUN(2, "$SOURCE/tools/setup no-such-group");
    EXPECT_IN(errors, "build");
}
