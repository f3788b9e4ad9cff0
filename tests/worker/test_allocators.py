"""An allocator's label is not shown where glibc's malloc, which it sets up, is not in use."""

import mmap
import os
import platform
import subprocess

import pytest
import torch
from command import quick, write

from benchfw._core import machine
from benchfw._core.case import Case
from benchfw._core.errors import Unsupported
from benchfw._protocol import Job, Role
from benchfw._worker.server import Server

pytestmark = pytest.mark.skipif(not machine.can_reuse_memory(), reason="needs glibc")

OTHER_MALLOC = """
    #include <string.h>
    #include <sys/mman.h>

    extern void *__libc_malloc(size_t), *__libc_realloc(void *, size_t), __libc_free(void *);
    enum { LARGE = 32 << 10, SLAB = 1 << 30 };
    static char *slab, *next;
    static int is_ours(char *p) { return slab && slab <= p && p < slab + SLAB; }

    void *malloc(size_t size) {
        if (size < LARGE) return __libc_malloc(size);
        if (!slab) next = slab = mmap(0, SLAB, 3, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        char *found = __sync_fetch_and_add(&next, (size + 127) & -64) + 64;
        ((size_t *)found)[-1] = size;
        return found;
    }
    void *realloc(void *p, size_t size) {
        if (!is_ours(p)) return __libc_realloc(p, size);
        size_t old = ((size_t *)p)[-1];
        return memcpy(malloc(size), p, old < size ? old : size);
    }
    void free(void *p) { if (!is_ours(p)) __libc_free(p); }
"""


@pytest.mark.full
def test_under_a_preloaded_allocator_the_row_is_skipped(tmp_path):
    library, source = tmp_path / "malloc.so", write(tmp_path / "malloc.c", OTHER_MALLOC)
    subprocess.run(["g++", "-x", "c", "-shared", "-fPIC", source, "-o", library], check=True)
    case = ["copy", "--config=8,8", "--engine=numpy", "--mode=fwd", "--allocator=system,reuse"]
    system, reuse = quick(*case, f"--env=LD_PRELOAD={library}").rows
    assert (system["status"], reuse["status"]) == ("ok", "skipped")
    assert "another allocator" in reuse["reason"]


def opened(allocator, role=None):
    server, case = Server(), Case("copy", (8, 8), allocator=allocator)
    server.open(Job(case, os.cpu_count(), role=role))
    return server


def notes(allocator, role=None):
    return list(opened(allocator, role).examine().notes)


@pytest.mark.skipif(platform.machine() != "x86_64", reason="PyTorch may have its own allocator")
def test_with_glibc_s_malloc_nothing_is_said():
    assert notes("reuse") == []


@pytest.fixture
def own_allocator(monkeypatch):
    """As in PyTorch's builds for Arm, whose tensors come from mimalloc."""

    def empty(*sizes, usual=torch.empty, **options):
        if options.get("dtype") is not torch.uint8:
            return usual(*sizes, **options)
        return torch.frombuffer(mmap.mmap(-1, *sizes), dtype=torch.uint8)

    monkeypatch.setattr(torch, "empty", empty)


@pytest.mark.parametrize("allocator", ["reuse", "hugepages"])
def test_where_pytorch_has_an_allocator_of_its_own_the_row_is_skipped(own_allocator, allocator):
    assert notes("system") == []
    with pytest.raises(Unsupported, match=f"allocator={allocator} .* PyTorch has its own"):
        notes(allocator)


def test_a_model_s_op_runs_all_the_same_and_says_so(own_allocator):
    (note,) = notes("reuse", Role.OP)
    assert "allocator=reuse has no effect" in note


@pytest.mark.full
def test_a_profile_is_made_all_the_same(own_allocator):
    assert opened("reuse").diagnose(graph=False, kernel=False, profiled_calls=1).ops
