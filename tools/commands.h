// The subcommands of `weft`. Each takes its own arguments, with "weft NAME" as argv[0], and returns the
// exit status.
#pragma once

int run_main(int argc, char **argv);
int ab_main(int argc, char **argv);
int probe_main(int argc, char **argv);
int load_main(int argc, char **argv);
int ps_main(int argc, char **argv);
int stat_main(int argc, char **argv);
int top_main(int argc, char **argv);
int stacks_main(int argc, char **argv);
int trace_main(int argc, char **argv);
int doctor_main(int argc, char **argv);
