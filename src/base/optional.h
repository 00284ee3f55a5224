/* SPDX-License-Identifier: MIT */
/*
 * Libraries that are loaded on first need, since linking them would cost every start.
 *
 *	#define ZSTD_FUNCTIONS(F) F(ZSTD_createDStream) F(ZSTD_decompressStream)
 *	static UPMU_OPTIONAL_TABLE(ZSTD_FUNCTIONS) zstd;
 *
 *	result = UPMU_OPTIONAL_LOAD(zstd, ZSTD_FUNCTIONS, "libzstd.so.1", "libzstd1",
 *	                            "read a compressed recording");
 *	stream = zstd.ZSTD_createDStream();
 */
#pragma once

/* NOLINTNEXTLINE(bugprone-macro-parentheses): it declares a member. */
#define UPMU_OPTIONAL_MEMBER(name) __typeof__(name) *name;
#define UPMU_OPTIONAL_NAME(name) #name "\0"
#define UPMU_OPTIONAL_TABLE(list)                                                                  \
	struct {                                                                                   \
		list(UPMU_OPTIONAL_MEMBER)                                                         \
	}
#define UPMU_OPTIONAL_LOAD(table, list, file, package, doing)                                      \
	upmu_optional_load((void **)&(table), list(UPMU_OPTIONAL_NAME), file, package, doing)

/*
 * Fills `table` with the addresses of `names`, unless that is done. Safe across threads. `package`
 * is Debian's name, and `doing` completes "cannot ...". Fails with ELIBACC if the library does not
 * load, with ELIBBAD if it lacks a name, and with ENOTSUP in the static command.
 */
int upmu_optional_load(void **table, const char *names, const char *file, const char *package,
                       const char *doing);
