/* Prints a frame of `tally watch`, fitted to the lines that the terminal has left. */
#pragma once

#include "prof/tally/cli/watch/watch_frame.h"

void watch_print_headline(const struct watch_frame *frame);
/* The parts and the sessions, with at most `most_rows` of each. `chosen` may be NULL. */
void watch_print_tables(const struct watch_frame *frame, const struct watch_row *chosen,
                        size_t most_rows);

/* The row's stacks, largest first, from number `first`. Returns how many it has. */
size_t watch_print_stacks(const struct watch_frame *frame, const struct watch_row *row,
                          size_t first);

/* The view of the large statements, scrolled to the row that is `chosen`, or SIZE_MAX for none. */
void watch_print_statements(const struct watch_frame *frame, size_t chosen, size_t most_rows);
/* As watch_print_stacks, for the largest run of a shape. */
size_t watch_print_statement_stacks(const struct watch_frame *frame,
                                    const struct statement_row *row, size_t first);
