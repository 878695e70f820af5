"""`cle-fft bench` tells the truth about each engine."""

import json
import re
import subprocess

import numpy as np
import pytest

from cle_fft import RichardsonLucy
from cle_fft._cli import bench, main, measuring


@pytest.fixture
def small_bench(monkeypatch):
    monkeypatch.setattr(bench, "stack_shape", lambda device: (30, 50, 60))
    monkeypatch.setattr("cle_fft.device.import_problem", lambda: "No module named 'pyvkfft'")
    monkeypatch.setattr("cle_fft.device._COPIED_BYTES", 1 << 20)


def test_the_table_has_a_checked_row_for_each_engine(small_bench, monkeypatch, capsys):
    monkeypatch.setattr(bench, "_SECONDS", 600)
    assert main(["bench"]) == 0
    printed = capsys.readouterr().out
    rows = re.findall(r"\| (\w+) \| [\d.]+ s \| [\d.]+ ms \| \d+% \| [\d.]+ s \| right", printed)
    assert rows == ["cpu", "gpu"]
    assert len(re.findall(r"right \(.*\) \| -?[\d.]+ ms \| [\d.]+ s \|", printed)) == 2
    assert "vkfft was left out: No module named 'pyvkfft'" in printed


def test_an_engine_that_takes_too_long_is_ended(small_bench, monkeypatch, capsys):
    monkeypatch.setattr(bench, "_SECONDS", 0.1)
    assert main(["bench"]) == 0
    assert capsys.readouterr().out.count("unfinished after") == 2


def test_what_was_measured_before_the_time_ran_out_is_kept(small_bench, monkeypatch, capsys):
    figures = dict.fromkeys(("first_call", "iteration", "whole_call", "bytes"), 1)
    line = json.dumps(figures | {"error": 0, "notes": []})

    def overrun(command, timeout, **_):
        raise subprocess.TimeoutExpired(command, timeout, f"{line}\n".encode())

    monkeypatch.setattr(bench.subprocess, "run", overrun)
    assert main(["bench"]) == 0
    assert len(re.findall(r"right \(.*\) \| unfinished", capsys.readouterr().out)) == 2


def test_a_crash_is_a_failure(small_bench, monkeypatch, capsys):
    crashed = subprocess.CompletedProcess([], -11, "", "")
    monkeypatch.setattr(bench.subprocess, "run", lambda *_, **__: crashed)
    assert main(["bench"]) == 1
    assert re.search(r"FAILED.*exit status -11", capsys.readouterr().out, re.DOTALL)


def test_a_shifted_answer_is_seen(cpu_engine, monkeypatch):
    call = RichardsonLucy.__call__

    def shifted(plan, image, count):
        return call(plan, np.roll(image, 1, axis=2), count)

    monkeypatch.setattr(RichardsonLucy, "__call__", shifted)
    assert measuring.measure((30, 50, 60), (17, 17, 17))["error"] > 100 * bench._TOLERANCE
