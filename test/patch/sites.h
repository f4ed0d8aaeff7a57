// The functions of sites_x86_64.S. Each makes getpid calls, in a shape that the patcher must cope with.
#pragma once

typedef long site_function(long argument);

site_function site_plain, site_relative, site_relative_immediate, site_short_branch, site_near_branch,
    site_loop, site_jump_in, site_flags_and_stack, site_return_address, site_cut_short, site_tiny,
    site_tiny_padded_after, site_tiny_without_padding, site_after_call, site_after_jrcxz, site_skipped_lock,
    site_undecodable, site_no_unwind_entry, site_in_immediate, site_restorer;

// The sites that are patched, and those that are counted as left to traps.
enum { SITES_PATCHED = 13, SITES_SKIPPED = 5 };
