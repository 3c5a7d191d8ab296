import os
import subprocess
import sys

from owtal_jax.core import progress

WORK = """
from owtal_jax.core import progress
with progress.Task("Étape: 50%", "step", 10, done=4) as task:
    for _ in progress.track("ab", "Inner", "letter"):
        pass
    task.advance(3, "loss 0.5")
with progress.Task("Unheard", "step", 1, quiet=True) as task:
    task.advance()
"""


def start(code):
    reading, writing = os.pipe()
    env = os.environ | {progress.CHANNEL: str(writing)}
    command = [sys.executable, "-c", code]
    child = subprocess.Popen(command, env=env, pass_fds=[writing], stderr=subprocess.PIPE)
    os.close(writing)
    return child, open(reading, "rb")


def test_another_process_hears_every_event():
    child, channel = start(WORK)
    with channel:
        events = [(e.title, e.done, e.total, e.note, e.is_last) for e in progress.read(channel)]
    assert (child.communicate()[1], child.returncode) == (b"", 0)
    assert events == [
        ("Étape: 50%", 4, 10, "", False),
        *[("Inner", done, 2, "", False) for done in range(3)],
        ("Inner", 2, 2, "", True),
        ("Étape: 50%", 7, 10, "loss 0.5", False),
        ("Étape: 50%", 7, 10, "loss 0.5", True),
    ]


def test_work_ends_once_nobody_listens():
    endless = "for _ in progress.track(iter(int, 1), 'Endless', 'step'): pass"
    child, channel = start(f"from owtal_jax.core import progress\n{endless}")
    with channel:
        next(progress.read(channel))
    assert b"BrokenPipeError" in child.communicate(timeout=60)[1]


def test_the_terminal_draws_a_bar_for_each_task(monkeypatch, capsys):
    bar, at_once = progress.tqdm.tqdm, {"delay": 0, "mininterval": 0}
    monkeypatch.setattr(progress.tqdm, "tqdm", lambda **options: bar(**options | at_once))
    with progress.Task("Training", "step", 10, done=4) as task:
        list(progress.track("ab", "Inner", "letter"))
        task.advance(3, "loss 0.5")
    shown = capsys.readouterr().err
    assert all(words in shown for words in ("Training:  70%", "7/10", "loss 0.5", "Inner: 100%"))
