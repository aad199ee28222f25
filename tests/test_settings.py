import os
import re
import subprocess

import pytest

from faceparts.cores import usable_cores
from faceparts.errors import FacepartsError
from faceparts.settings import Settings, flag, variable
from support import FACEPARTS, ROOT


def test_the_defaults_are_closed():
    settings = Settings.load({})
    assert (settings.host, settings.allowed_origins) == ("127.0.0.1", ())
    assert settings.workers == usable_cores()


def test_a_flag_wins_over_a_variable_and_an_empty_variable_is_unset(monkeypatch):
    monkeypatch.setenv("FACEPARTS_PORT", "1")
    monkeypatch.setenv("FACEPARTS_MODEL_STORE", "")
    assert (Settings.load({}).port, Settings.load({"port": "2"}).port) == (1, 2)
    assert Settings.load({}).model_store is None


@pytest.mark.parametrize(
    ("name", "text", "value"),
    [
        ("max_bytes", "20MB", 20_000_000),
        ("max_bytes", "1.5 GiB", 3 << 29),
        ("max_bytes", "64Mi", 64 << 20),
        ("max_queued_bytes", "1000", 1000),
        ("api_keys", "a, b\n", ("a", "b")),
        ("api_keys", "123", ("123",)),
        ("api_keys", '["a", "b"]', ("a", "b")),
        (
            "allowed_origins",
            "HTTPS://A.example:443/,http://b:81",
            ("https://a.example", "http://b:81"),
        ),
        ("log_level", "DEBUG", "debug"),
    ],
)
def test_a_variable_is_read_as_people_write_it(monkeypatch, name, text, value):
    monkeypatch.setenv(variable(name), text)
    assert getattr(Settings.load({}), name) == value


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("port", "tcp://10.0.0.1:80"),
        ("workers", "0"),
        ("max_bytes", "much"),
        ("max_bytes", "1.2.3"),
        ("max_upload_seconds", "nan"),
        ("api_keys", ""),
        ("api_keys", " , "),
        ("api_keys", "sécret"),
        ("allowed_origins", "app.example"),
        ("allowed_origins", "https://*.example"),
    ],
)
def test_a_bad_value_names_its_setting_and_shows_no_key(name, text):
    with pytest.raises(FacepartsError, match=f"{flag(name)} or {variable(name)}: ") as error:
        Settings.load({name: text})
    assert "cret" not in str(error.value)


def test_the_help_and_the_manual_list_every_setting():
    command = [*FACEPARTS, "serve", "--help"]
    help_ = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    manual = (ROOT / "docs/settings.md").read_text()
    flags = {flag(name) for name in Settings.model_fields}
    assert set(re.findall(r"^  (--[\w-]+)", help_, re.MULTILINE)) == flags
    assert set(re.findall(r"^\| `(--[\w-]+)`", manual, re.MULTILINE)) == flags


@pytest.mark.parametrize(
    ("groups", "files", "cores"),
    [
        ("0::/", {"cpu.max": "250000 100000"}, 3),
        ("0::/", {"cpu.max": "10000 100000"}, 1),
        ("0::/", {"cpu.max": "max 100000"}, 8),
        ("0::/", {"cpu.max": "6400000 100000"}, 8),
        ("0::/a/b", {"a/cpu.max": "200000 100000", "a/b/cpu.max": "max 100000"}, 2),
        ("3:cpu,cpuacct:/x", {"cpu/cpu.cfs_quota_us": "400", "cpu/cpu.cfs_period_us": "100"}, 4),
        ("3:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100"}, 8),
        ("", {}, 8),
    ],
)
def test_cores_follow_the_quota(tmp_path, monkeypatch, groups, files, cores):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(8), raising=False)
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in {"proc/self/cgroup": groups, **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text and f"{text}\n")
    assert usable_cores(tmp_path) == cores
