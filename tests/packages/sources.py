# SPDX-License-Identifier: MIT
"""From the repository to a configured tree, and on to a checked tarball."""
import os
import tarfile

from hosts import JOBS, output_of

AUTOTOOLS = ("aclocal", "autoconf", "autoheader", "autom4te", "automake", "autoreconf",
             "libtoolize", "m4")


def configured_clone(origin, tree, *options):
    output_of("git", "clone", origin, tree)
    output_of("autoreconf", "--install", cwd=tree)
    output_of("./configure", *options, cwd=tree)
    return tree


def files_of_git(tree):
    return set(output_of("git", "ls-files", "-z", cwd=tree).split("\0")[:-1])


def files_in(tarball):
    with tarfile.open(tarball) as members:
        return {member.name.split("/", 1)[1] for member in members if not member.isdir()}


def words_of_make(tree, variables):
    return output_of("make", "-s", f"--eval=words: ; @echo {variables}", "words", cwd=tree).split()


def distcheck(tree, decoys, *options):
    """With autotools that fail, in the folder `decoys`, in front of the real ones."""
    versioned = words_of_make(tree, "$(ACLOCAL) $(AUTOMAKE)")
    for name in *AUTOTOOLS, *(word for word in versioned if word.startswith(AUTOTOOLS)):
        (decoys / name).symlink_to("/bin/false")
    flags = " ".join(("--enable-werror", *options))
    output_of("make", JOBS, "distcheck", f"DISTCHECK_CONFIGURE_FLAGS={flags}", cwd=tree,
              env={**os.environ, "PATH": f"{decoys}:{os.environ['PATH']}"})
