from dataclasses import replace

import pytest
from command import write

from benchfw._core.machine import can_reuse_memory
from benchfw._plan.grouping import plan
from benchfw._plan.request import Request, Settings
from benchfw._protocol import Requests
from benchfw._run.discovery import open_catalogue, read_source
from benchfw._run.host import Host

GATE = """
    import benchfw

    @benchfw.register_benchmark_class
    class Gate(benchfw.Benchmark):
        name, configs = "gate", [[]]

        def __init__(self, mode, device, dtype):
            super().__init__(mode, device, dtype)
            self.x = self.rand([256, 1024])

        def forward(self):
            return self.x * self.sigmoid(self.x)
"""


@pytest.mark.skipif(not can_reuse_memory(), reason="it is about glibc's heap")
def test_workers_of_one_template_do_not_share_its_luck_with_page_faults(tmp_path):
    faults = []
    with Host(Settings(), print) as host:
        catalogue = open_catalogue([read_source(write(tmp_path / "gate.py", GATE))], print, host)
        (group,) = plan(catalogue, Request(["gate"], {"mode": ["fwd"]}))
        for seed in range(40):
            with host.worker_for(group.tasks[0]) as side:
                side.job = replace(side.job, heap_seed=seed)
                side.open()
                side.ask(Requests.start_timer)
                faults.append(side.block(10, 30).faults_per_call > 50)
    assert 4 <= sum(faults) <= 36
