import codecs
import json

import pytest

from p2p.errors import InputError
from p2p.inputs.files import MAX_TEXT_BYTES, read_criteria, read_reward

REWARD = '# Coût léger\ndef reward(s, p, mem):\n    return {"élan": s.com_vel[:, 0]}\n'
FAST = {"name": "fast", "sentence": "It runs at ≥ 1.5 m/s.", "measure": "speed", "at_least": 1.5}
CRITERIA = {"reading": "Run.", "seconds": 5, "criteria": [FAST]}


@pytest.fixture
def saved(tmp_path):
    def save(content):
        (tmp_path / "my file").write_bytes(content)
        return tmp_path / "my file"

    return save


@pytest.mark.parametrize("mark", [b"", codecs.BOM_UTF8], ids=["plain", "BOM"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"], ids=["LF", "CRLF", "CR"])
def test_files_read_the_same_however_an_editor_saved_them(saved, mark, newline):
    def encoded(text):
        return saved(mark + text.replace("\n", newline).encode())

    assert read_reward(encoded(REWARD)) == REWARD
    [criterion] = read_criteria(encoded(json.dumps(CRITERIA, indent=2, ensure_ascii=False))).criteria
    assert criterion.model_dump(exclude_unset=True) == FAST


def test_a_reward_may_declare_its_encoding(saved):
    source = "# coding: latin-1\n" + REWARD

    assert read_reward(saved(source.encode("latin-1"))) == source


@pytest.mark.parametrize("read", [read_reward, read_criteria])
@pytest.mark.parametrize(
    ("content", "message"),
    [
        pytest.param(REWARD.encode("utf-16"), "Save it as UTF-8", id="UTF-16"),
        pytest.param(REWARD.encode("cp1252"), "Save it as UTF-8", id="Windows-1252"),
        pytest.param(b"", "is empty", id="empty"),
        pytest.param(b" " * (MAX_TEXT_BYTES + 1), "over the limit of 0.2 MB", id="too large"),
    ],
)
def test_unreadable_content_is_refused_with_the_fix(saved, read, content, message):
    with pytest.raises(InputError, match=f"my file .*{message}"):
        read(saved(content))


@pytest.mark.parametrize(
    ("path", "message"),
    [
        ("missing.py", "No such file"),
        (".", "a folder"),
        ("x" * 300, "too long"),
        ("~no-such-user/reward.py", "No such home folder"),
    ],
    ids=["missing", "folder", "long name", "unknown user"],
)
def test_a_path_that_names_no_file_is_refused(path, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match=message):
        read_reward(path)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{\n"reading": "Run.",\n}', "trailing comma at line 3"),
        (json.dumps(CRITERIA | {"seconds": "1,5"}), "seconds: .*valid number"),
        (json.dumps(CRITERIA | {"criteria": [FAST | {"wieght": 2}]}), "criteria.0.wieght"),
        (json.dumps(CRITERIA | {"criteria": [FAST, FAST]}), "two criteria are named 'fast'"),
    ],
    ids=["syntax", "decimal comma", "misspelt key", "repeated name"],
)
def test_bad_criteria_are_refused_with_the_place(saved, text, message):
    with pytest.raises(InputError, match=message):
        read_criteria(saved(text.encode()))
