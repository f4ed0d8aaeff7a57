// Examines a command's file the way the kernel and the dynamic loader will.
#include "tools/executable.h"

#include "tools/cli.h"
#include "tools/text.h"

#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <gnu/lib-names.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/xattr.h>
#include <unistd.h>

enum {
    HEAD_SIZE = 256,      // how much of a "#!" line the kernel reads
    MAX_INTERPRETERS = 5, // how many scripts in a row the kernel follows
};

static int check_runnable(const char *path) {
    struct stat status;
    if (stat(path, &status) != 0)
        return errno;
    if (S_ISDIR(status.st_mode))
        return EISDIR;
    return S_ISREG(status.st_mode) && eaccess(path, X_OK) == 0 ? 0 : EACCES;
}

char *executable_find(const char *command) {
    if (strchr(command, '/')) {
        errno = check_runnable(command);
        return errno ? NULL : text_format("%s", command);
    }
    const char *search = getenv("PATH");
    int error = ENOENT;
    for (const char *rest = search ? search : "/bin:/usr/bin";; rest++) {
        int length = (int)strcspn(rest, ":");
        char *path = length ? text_format("%.*s/%s", length, rest, command) : text_format("./%s", command);
        int problem = check_runnable(path);
        if (!problem)
            return path;
        if (problem == EACCES && access(path, F_OK) == 0)
            error = EACCES;
        free(path);
        rest += length;
        if (!*rest)
            break;
    }
    errno = error;
    return NULL;
}

void executable_fail(const char *command, int error) {
    if (error != ENOENT && error != ENOTDIR)
        cli_fail(EXIT_CANNOT_RUN, "cannot run %s: %s", command, strerror(error));
    cli_fail(EXIT_NOT_FOUND, "cannot run %s: %s", command,
             executable_find(command) ? "its interpreter was not found" : "command not found");
}

// The loader ignores preloads given by path when starting the program changes the caller's privileges.
static const char *privilege_obstacle(const char *path) {
    struct stat status;
    struct statvfs mount;
    if (stat(path, &status) != 0 || statvfs(path, &mount) != 0 || (mount.f_flag & ST_NOSUID))
        return NULL;
    bool may_change_ids = prctl(PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0) != 1;
    if (may_change_ids && (status.st_mode & S_ISUID) && status.st_uid != getuid())
        return "is setuid";
    if (may_change_ids && (status.st_mode & S_ISGID) && (status.st_mode & S_IXGRP) &&
        status.st_gid != getgid())
        return "is setgid";
    if (getuid() != 0 && getxattr(path, "security.capability", NULL, 0) > 0)
        return "has file capabilities";
    return NULL;
}

static const char *loader_obstacle(const char *loader) {
    return strcmp(basename(loader), LD_SO) == 0 ? NULL : "does not use glibc's dynamic loader";
}

static const char *elf_obstacle(const char *path, int fd, const Elf64_Ehdr *header) {
    if (header->e_ident[EI_CLASS] != ELFCLASS64 || header->e_machine != EM_X86_64)
        return "is not an x86-64 program";
    for (size_t i = 0; i < header->e_phnum; i++) {
        Elf64_Phdr segment;
        char loader[PATH_MAX] = "";
        if (pread(fd, &segment, sizeof segment, (off_t)(header->e_phoff + i * sizeof segment)) !=
            sizeof segment)
            return NULL; // damaged: exec will say so
        if (segment.p_type == PT_INTERP)
            return pread(fd, loader, sizeof loader - 1, (off_t)segment.p_offset) > 0 ? loader_obstacle(loader)
                                                                                     : NULL;
    }
    // The loader has no loader of its own, and preloads as usual when it is run as a command.
    return loader_obstacle(path) ? "is statically linked" : NULL;
}

// The program that a "#!" line names, looking through a plain `env NAME`.
static char *find_interpreter(char *line) {
    line[strcspn(line, "\n")] = '\0';
    char *rest = NULL;
    const char *interpreter = strtok_r(line, " \t", &rest);
    const char *argument = strtok_r(NULL, " \t", &rest);
    if (!interpreter)
        return NULL;
    if (argument && strcmp(argument, "-S") == 0)
        argument = strtok_r(NULL, " \t", &rest);
    return executable_find(argument && strcmp(basename(interpreter), "env") == 0 ? argument : interpreter);
}

struct examination {
    const char *build, *privilege; // the file's own obstacles, or NULL
    char *interpreter;             // if it is a script
};

static struct examination examine(const char *path) {
    union {
        Elf64_Ehdr elf;
        char text[HEAD_SIZE + 1];
    } head = {.text = ""};
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd < 0)
        return (struct examination){.privilege = privilege_obstacle(path)}; // executable, but not readable
    ssize_t size = read(fd, head.text, HEAD_SIZE);
    struct examination found = {0};
    if (size >= (ssize_t)sizeof head.elf && memcmp(head.text, ELFMAG, SELFMAG) == 0) {
        found.build = elf_obstacle(path, fd, &head.elf);
        found.privilege = privilege_obstacle(path);
    } else if (strncmp(head.text, "#!", 2) == 0) {
        found.interpreter = find_interpreter(head.text + 2);
    }
    close(fd);
    return found;
}

struct obstacle executable_obstacle(const char *path) {
    char *file = text_format("%s", path);
    struct obstacle obstacle = {0};
    for (int depth = 0; file && depth <= MAX_INTERPRETERS; depth++) {
        struct examination found = examine(file);
        const char *fault = found.build ? found.build : found.privilege;
        if (fault) {
            obstacle.clause = depth ? text_format("%s, the interpreter of %s, %s", file, path, fault)
                                    : text_format("%s %s", path, fault);
            obstacle.privileged = !found.build;
        }
        free(file);
        file = found.interpreter;
    }
    free(file);
    return obstacle;
}
