// `random-program SEED`: generates the seed's program and runs it.
#include <fenv.h>
#include <getopt.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "test/stress/number.h"
#include "test/stress/program/program.h"

enum { MIN_STEPS = 20, MAX_STEPS = 70, MAX_MENU = 256 };

static struct step {
    const struct step_kind *kind;
    int cast_size, cast[MAX_WORKERS];
    struct dice agreed;
    void *shared;
    pthread_barrier_t meeting;
} steps[MAX_STEPS];

static int step_count, worker_count;
static pthread_t workers[MAX_WORKERS];
static pthread_barrier_t everyone;
static struct progress *progress;

static const struct step_kind *menu[MAX_MENU]; // each kind, as many times as its weight
static int menu_size;

void meet(const struct part *part) {
    pthread_barrier_wait(part->meeting);
}

pthread_t any_worker(void) {
    return workers[choose(worker_count)];
}

static const struct step_kind *kind_at(int index) {
    static const struct step_kind *const tables[] = {lock_steps,       waiting_steps, blocking_steps,
                                                     signal_steps,     thread_steps,  stream_steps,
                                                     descriptor_steps, process_steps, NULL};
    for (int table = 0; tables[table]; table++)
        for (const struct step_kind *kind = tables[table]; kind->name; kind++)
            if (index-- == 0)
                return kind;
    return NULL;
}

static void offer(const struct step_kind *kind) {
    for (int i = 0; i < kind->weight && menu_size < MAX_MENU; i++)
        menu[menu_size++] = kind;
}

static void offer_named(const char *name) {
    const struct step_kind *kind;
    for (int i = 0; (kind = kind_at(i)); i++) {
        if (strcmp(kind->name, name) == 0) {
            offer(kind);
            return;
        }
    }
    fprintf(stderr, "no step is named '%s'; there are:", name);
    for (int i = 0; (kind = kind_at(i)); i++)
        fprintf(stderr, " %s", kind->name);
    fputc('\n', stderr);
    exit(EXIT_USAGE);
}

// Each seed leaves out most kinds or few: some bugs need many steps of the same few kinds.
static void offer_some(struct dice *dice) {
    int one_in = 1 << roll(dice, 4);
    while (menu_size == 0)
        for (int i = 0; kind_at(i); i++)
            if (roll(dice, one_in) == 0)
                offer(kind_at(i));
}

static void generate_step(struct step *step, struct dice *dice) {
    const struct step_kind *kind = step->kind = menu[roll(dice, menu_size)];
    int most = kind->max_cast < worker_count ? kind->max_cast : worker_count;
    step->cast_size = kind->min_cast + roll(dice, most - kind->min_cast + 1);
    for (int i = 0; i < worker_count; i++) {
        int place = roll(dice, i + 1);
        step->cast[i] = step->cast[place];
        step->cast[place] = i;
    }
    step->agreed.state = dice_next(dice);
    step->shared = calloc(1, kind->shared_size + 1);
    EXPECT(step->shared);
    pthread_barrier_init(&step->meeting, NULL, step->cast_size);
}

static void print_program(void) {
    for (int i = 0; i < step_count; i++) {
        printf("step %d: %s, by workers", i, steps[i].kind->name);
        for (int role = 0; role < steps[i].cast_size; role++)
            printf(" %d", steps[i].cast[role]);
        putchar('\n');
    }
}

static void play(struct step *step, int worker) {
    pthread_t cast[MAX_WORKERS];
    struct part part = {-1, step->cast_size, cast, step->agreed, step->shared, &step->meeting};
    for (int role = 0; role < step->cast_size; role++) {
        cast[role] = workers[step->cast[role]];
        if (step->cast[role] == worker)
            part.role = role;
    }
    if (part.role < 0)
        return;
    snprintf(progress->activity[worker], ACTIVITY_SIZE, "step %td (%s), role %d of %d", step - steps,
             step->kind->name, part.role, part.cast_size);
    // How often a step rolls depends on timing, which must not change the next step's choices.
    self.dice.state = step->agreed.state + 1 + (uint64_t)part.role;
    struct identity identity = identity_now();
    step->kind->play(&part);
    identity_verify(&identity);
}

static void *work(void *slot) {
    static const int roundings[] = {FE_TONEAREST, FE_UPWARD, FE_DOWNWARD, FE_TOWARDZERO};
    int worker = (int)((pthread_t *)slot - workers);
    fesetround(roundings[worker % COUNT(roundings)]);
    self.activity = progress->activity[worker];
    pthread_barrier_wait(&everyone);
    for (int i = 0; i < step_count; i++)
        play(&steps[i], worker);
    progress->activity[worker][0] = '\0';
    // Any worker may be sent a signal until all have finished.
    if (pthread_barrier_wait(&everyone) != 0) {
        strcpy(progress->activity[worker], "the final checks");
        locks_verify();
        signals_verify();
        progress->finished = true;
    }
    return slot;
}

// The main thread is worker 0. It either joins the others or leaves them to end the process.
static void run(bool main_leaves) {
    locks_prepare();
    signals_prepare();
    pthread_barrier_init(&everyone, NULL, worker_count);
    workers[0] = pthread_self();
    for (int i = 1; i < worker_count; i++)
        workers[i] = spawn(work, &workers[i]);
    work(&workers[0]);
    if (main_leaves)
        pthread_exit(NULL);
    for (int i = 1; i < worker_count; i++)
        EXPECT(join(workers[i]) == &workers[i]);
}

int main(int argc, char **argv) {
    static const struct option options[] = {{"only", required_argument, NULL, 'o'},
                                            {"progress", required_argument, NULL, 'p'},
                                            {"print", no_argument, NULL, 'n'},
                                            {0}};
    bool print = false;
    int option, progress_fd = -1;
    while ((option = getopt_long(argc, argv, "", options, NULL)) != -1 && option != '?') {
        if (option == 'n')
            print = true;
        else if (option == 'p')
            progress_fd = (int)parse_number("--progress", optarg, INT_MAX);
        else
            for (char *name; (name = strsep(&optarg, ", "));)
                if (*name)
                    offer_named(name);
    }
    if (option == '?' || optind != argc - 1)
        errx(EXIT_USAGE, "usage: random-program SEED [--only STEP,...] [--print]");
    progress = mmap(NULL, sizeof *progress, PROT_READ | PROT_WRITE,
                    MAP_SHARED | (progress_fd < 0 ? MAP_ANONYMOUS : 0), progress_fd, 0);
    EXPECT(progress != MAP_FAILED);

    struct dice dice = {parse_number("SEED", argv[optind], INT_MAX)};
    worker_count = 2 + roll(&dice, MAX_WORKERS - 1);
    step_count = MIN_STEPS + roll(&dice, MAX_STEPS - MIN_STEPS + 1);
    offer_some(&dice);
    self.dice.state = dice_next(&dice);
    for (int i = 0; i < step_count; i++)
        generate_step(&steps[i], &dice);
    if (print)
        print_program();
    else
        run(roll(&dice, 4) == 0);
    return 0;
}
