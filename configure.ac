AC_PREREQ([2.69])
AC_INIT([cgperfd], [0.2.0])
AC_CONFIG_SRCDIR([proto/cgperf.proto])
AC_CONFIG_AUX_DIR([build-aux])
AC_CONFIG_MACRO_DIR([m4])
AC_CONFIG_HEADERS([config.h])
AM_INIT_AUTOMAKE([1.16 foreign subdir-objects tar-ustar -Wall -Wno-portability])
AM_SILENT_RULES([yes])

AC_PROG_CC
AC_USE_SYSTEM_EXTENSIONS
AC_SYS_LARGEFILE
AC_PROG_SED
AM_PROG_AR
dnl An archive would show programs every internal symbol of the library.
LT_INIT([disable-static])
m4_ifndef([PKG_PROG_PKG_CONFIG], [m4_fatal([pkg.m4 is missing: install pkg-config])])
PKG_PROG_PKG_CONFIG
PKG_INSTALLDIR

AC_ARG_ENABLE([bpf],
	[AS_HELP_STRING([--disable-bpf], [build without the bpf engine, libbpf, clang and bpftool])],
	[], [enable_bpf=yes])
AC_ARG_ENABLE([kubernetes],
	[AS_HELP_STRING([--disable-kubernetes], [build without cgperf-events and libcurl])],
	[], [enable_kubernetes=yes])
AC_ARG_ENABLE([werror],
	[AS_HELP_STRING([--enable-werror], [treat warnings as errors])])
AC_ARG_ENABLE([sanitizers],
	[AS_HELP_STRING([--enable-sanitizers], [build with AddressSanitizer and UBSan])])
AC_ARG_WITH([systemd-dir],
	[AS_HELP_STRING([--with-systemd-dir=DIR],
		[where systemd/system and sysusers.d are @<:@PREFIX/lib@:>@])],
	[], [with_systemd_dir='${prefix}/lib'])
AC_SUBST([systemddir], [$with_systemd_dir])

dnl Everything missing is collected, so that one command installs it all.
missing=
AC_DEFUN([CGPERF_NEED], [missing="$missing $1"])
AC_DEFUN([CGPERF_NEED_MODULE], [PKG_CHECK_MODULES([$1], [$2], [], [CGPERF_NEED([$3])])])
AC_DEFUN([CGPERF_NEED_PROGRAM], [
	AC_ARG_VAR([$1], [path of $3])
	AC_PATH_PROGS([$1], [$2], [], [$PATH:/usr/sbin:/sbin])
	AS_IF([test -z "$$1"], [CGPERF_NEED([$3])])])

AS_IF([test -z "$PKG_CONFIG"], [CGPERF_NEED([pkg-config])])
CGPERF_NEED_MODULE([CAP], [libcap], [libcap-dev])
CGPERF_NEED_MODULE([CGROUP], [libcgroup >= 2.0], [libcgroup-dev])
CGPERF_NEED_MODULE([DW], [libdw libelf], [libdw-dev])
CGPERF_NEED_MODULE([EVENT], [libevent_core >= 2.1.12 libevent_extra], [libevent-dev])
CGPERF_NEED_MODULE([INIH], [inih], [libinih-dev])
CGPERF_NEED_MODULE([JSON], [json-c >= 0.14], [libjson-c-dev])
CGPERF_NEED_MODULE([LZMA], [liblzma], [liblzma-dev])
CGPERF_NEED_MODULE([NCURSES], [ncursesw], [libncurses-dev])
CGPERF_NEED_MODULE([PROTOBUF], [libprotobuf-c >= 1.3], [libprotobuf-c-dev])
CGPERF_NEED_MODULE([SODIUM], [libsodium], [libsodium-dev])
CGPERF_NEED_MODULE([SYSTEMD], [libsystemd >= 246], [libsystemd-dev])
CGPERF_NEED_MODULE([ZLIB], [zlib], [zlib1g-dev])
CGPERF_NEED_MODULE([ZSTD], [libzstd >= 1.4.0], [libzstd-dev])
CGPERF_NEED_PROGRAM([PROTOC_C], [protoc-c], [protobuf-c-compiler])
AC_CHECK_HEADER([uthash.h], [], [CGPERF_NEED([uthash-dev])])

dnl libpfm4 has no .pc file.
AC_CHECK_HEADER([perfmon/pfmlib_perf_event.h],
	[AC_CHECK_LIB([pfm], [pfm_get_os_event_encoding], [AC_SUBST([PFM_LIBS], [-lpfm])])])
AS_IF([test -z "$PFM_LIBS"], [CGPERF_NEED([libpfm4-dev])])

dnl Nor has libcsv.
AC_CHECK_HEADER([csv.h], [AC_CHECK_LIB([csv], [csv_init], [AC_SUBST([CSV_LIBS], [-lcsv])])])
AS_IF([test -z "$CSV_LIBS"], [CGPERF_NEED([libcsv-dev])])

dnl Nor has libiberty.
AC_CHECK_HEADER([libiberty/demangle.h],
	[AC_CHECK_LIB([iberty], [rust_demangle], [AC_SUBST([IBERTY_LIBS], [-liberty])])])
AS_IF([test -z "$IBERTY_LIBS"], [CGPERF_NEED([libiberty-dev])])

AS_IF([test "$enable_bpf" = yes], [
	CGPERF_NEED_MODULE([BPF], [libbpf >= 1.0], [libbpf-dev])
	CGPERF_NEED_PROGRAM([CLANG], [clang], [clang])
	CGPERF_NEED_PROGRAM([BPFTOOL], [bpftool], [bpftool])
	AC_DEFINE([ENABLE_BPF], [1], [Define to build the bpf engine.])
	AC_C_BIGENDIAN([BPF_TARGET=bpfeb], [BPF_TARGET=bpfel])
	AS_CASE([$host_cpu], [x86_64 | i?86], [BPF_ARCH=x86], [aarch64*], [BPF_ARCH=arm64],
		[powerpc*], [BPF_ARCH=powerpc], [riscv*], [BPF_ARCH=riscv], [s390*], [BPF_ARCH=s390],
		[arm*], [BPF_ARCH=arm], [BPF_ARCH=$host_cpu])
	AC_SUBST([BPF_ARCH])
	AC_SUBST([BPF_TARGET])])
AM_CONDITIONAL([ENABLE_BPF], [test "$enable_bpf" = yes])

AS_IF([test "$enable_kubernetes" = yes],
	[CGPERF_NEED_MODULE([CURL], [libcurl >= 7.66], [libcurl4-openssl-dev])])
AM_CONDITIONAL([ENABLE_KUBERNETES], [test "$enable_kubernetes" = yes])

AS_IF([test -n "$missing"], [AC_MSG_ERROR([packages are missing. On Debian and Ubuntu:

    apt-get install$missing

(--disable-bpf builds without libbpf-dev, clang and bpftool, and
--disable-kubernetes without libcurl4-openssl-dev.)])])

PKG_CHECK_MODULES([CMOCKA], [cmocka], [have_cmocka=yes],
	[AC_MSG_WARN([make check needs the package libcmocka-dev])])
AM_CONDITIONAL([HAVE_CMOCKA], [test "$have_cmocka" = yes])

dnl Debian's inih takes its line limit at run time; upstream's is fixed at 200 bytes.
AC_CHECK_DECLS([ini_max_line], [], [], [[#include <ini.h>]])

dnl CGPERF_TRY_FLAGS(VARIABLE, FLAGS): append FLAGS if a program builds cleanly with them.
AC_DEFUN([CGPERF_TRY_FLAGS], [
	AC_MSG_CHECKING([whether $CC takes $2])
	saved_CFLAGS=$CFLAGS
	CFLAGS="$CFLAGS -Werror $2"
	AC_LINK_IFELSE([AC_LANG_PROGRAM([[#include <stdio.h>]])],
		[AC_MSG_RESULT([yes]); $1="$$1 $2"], [AC_MSG_RESULT([no])])
	CFLAGS=$saved_CFLAGS])

OUR_CFLAGS="-std=gnu11 -fvisibility=hidden -Wall -Wextra -Wshadow -Wformat=2"
OUR_CFLAGS="$OUR_CFLAGS -Wmissing-prototypes -Wvla -Wno-unused-parameter"
CGPERF_TRY_FLAGS([OUR_CFLAGS], [-Wno-missing-field-initializers])
CGPERF_TRY_FLAGS([OUR_CFLAGS], [-fstack-protector-strong])
CGPERF_TRY_FLAGS([OUR_CFLAGS], [-fstack-clash-protection])
CGPERF_TRY_FLAGS([OUR_CFLAGS], [-fPIE])
CGPERF_TRY_FLAGS([PIE_LDFLAGS], [-fPIE -pie])
CGPERF_TRY_FLAGS([OUR_LDFLAGS], [[-Wl,-z,relro,-z,now]])
CGPERF_TRY_FLAGS([OUR_LDFLAGS], [[-Wl,--as-needed]])
AS_IF([test "$enable_sanitizers" = yes],
	[OUR_CFLAGS="$OUR_CFLAGS -fsanitize=address,undefined -fno-sanitize-recover=all"
	 OUR_CFLAGS="$OUR_CFLAGS -fno-omit-frame-pointer"],
	[AS_CASE(["$CPPFLAGS $CFLAGS"], [*_FORTIFY_SOURCE*], [],
		[CGPERF_TRY_FLAGS([OUR_CFLAGS], [-D_FORTIFY_SOURCE=2])])])
AS_IF([test "$enable_werror" = yes], [OUR_CFLAGS="$OUR_CFLAGS -Werror"])
AC_SUBST([OUR_CFLAGS])
AC_SUBST([OUR_LDFLAGS])
AC_SUBST([PIE_LDFLAGS])

AC_CONFIG_FILES([Makefile client/libcgperf/libcgperf.pc])
AC_OUTPUT
