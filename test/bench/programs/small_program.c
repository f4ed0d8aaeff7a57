// The least that a program can do: nothing, or with any argument, start one thread and join it.
#include <pthread.h>

static void *do_nothing(void *argument) {
    return argument;
}

int main(int argc, char **argv) {
    pthread_t thread;
    return argc > 1 && (pthread_create(&thread, NULL, do_nothing, argv) || pthread_join(thread, NULL));
}
