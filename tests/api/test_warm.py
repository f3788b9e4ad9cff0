"""Calls from one Python process share their templates, and never a stale one."""

import json
import subprocess
import sys

import psutil
import pytest
from command import write

#: `template()` is the id of the process that forked the worker, and what that worker saw.
START = """
    import json, os, signal, time
    from pathlib import Path
    import benchfw

    def kernel(x):
        import helper, sitecustomize
        raise ValueError(os.getppid(), helper.VALUE, os.environ.get("SETTING"), sitecustomize.VALUE)

    def template():
        (row,) = benchfw.run(kernel, inputs={"x": 8}, engine="numpy", budget=0)
        return eval(row.reason.partition("ValueError: ")[2])

"""


def in_one_process(tmp_path, code):
    write(tmp_path / "helper.py", "VALUE = 'first'")
    write(tmp_path / "sitecustomize.py", "VALUE = 'first'")
    script = write(tmp_path / "script.py", START + code)
    env = {"PYTHONPATH": str(tmp_path), "BENCHFW_LOCK": str(tmp_path / "lock")}
    done = subprocess.run([sys.executable, script], env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def test_each_change_is_noticed_and_nothing_outlives_the_caller(tmp_path):
    code = """
    seen = [template()]
    folder = Path(__file__).parent
    (folder / "helper.py").write_text("VALUE = 'edited'")
    seen.append(template())
    os.environ["SETTING"] = "changed"
    seen.append(template())
    os.kill(seen[-1][0], signal.SIGKILL)
    seen.append(template())
    (folder / "sitecustomize.py").write_text("VALUE = 'upgraded'")
    seen.append(template())
    print(json.dumps(seen))
    """
    first, edited, changed, killed, upgraded = seen = in_one_process(tmp_path, code)
    assert first[1:] == ["first", None, "first"]
    assert edited == [first[0], "edited", None, "first"]
    assert changed[1:] == killed[1:] == ["edited", "changed", "first"]
    assert upgraded[1:] == ["edited", "changed", "upgraded"]
    templates = {each[0] for each in seen}
    assert len(templates) == 4 and not any(map(psutil.pid_exists, templates))


@pytest.mark.full
def test_a_second_call_has_the_first_ones_ceiling(tmp_path):
    code = """
    rows = [benchfw.run("x + 1", inputs={"x": 4096}, engine="numpy", budget=0)[0] for _ in "ab"]
    print(json.dumps([row.ceiling for row in rows]))
    """
    first, second = in_one_process(tmp_path, code)
    assert first == second > 0
