import pytest
import torch

from p2p.reward_templates.memory import Memory

SECOND = torch.tensor([False, True])


def by_get(mem):
    mem["n"] = mem.get("n", 0) + 1


def by_in(mem):
    if "n" not in mem:
        mem["n"] = torch.zeros(2, dtype=torch.long)
    mem["n"] += 1


def by_setdefault(mem):
    mem.setdefault("n", 0.0)
    mem["n"][torch.tensor([True, True])] += 1


def in_place(mem):
    mem.get("n", torch.zeros(2)).add_(1)


@pytest.mark.parametrize("count", [by_get, by_in, by_setdefault, in_place])
def test_memory_resets_only_for_finished_envs(count):
    mem = Memory(2)
    for _ in range(2):
        count(mem), count(mem)
        mem.reset(SECOND)
    count(mem)
    assert mem["n"].tolist() == [5, 1]


def test_resets_add_up_until_the_next_read_which_takes_the_current_initial_value():
    mem = Memory(3)
    mem.get("start", torch.tensor([1.0, 2, 3]))
    mem.reset(torch.tensor([True, False, False]))
    mem.reset(torch.tensor([False, False, True]))
    assert mem.get("start", torch.tensor([7.0, 8, 9])).tolist() == [7, 2, 9]
    assert mem.get("start", 0).tolist() == [7, 2, 9]


def test_an_int_starts_a_float_and_a_bool_stays_a_bool():
    mem = Memory(2)
    mem["best"] = mem.get("best", 0).add_(0.5)
    mem["seen"] = mem.get("seen", False) | True
    mem.reset(SECOND)
    assert mem["best"].tolist() == [0.5, 0] and (~mem["seen"]).tolist() == [False, True]


@pytest.mark.parametrize("width", [2, 3])
def test_a_vector_resets_by_row_even_if_it_began_as_a_number(width):
    mem = Memory(2)
    mem.get("v", torch.tensor([8.0, 9]))
    mem["v"] = torch.ones(2, width)
    mem.reset(SECOND)
    assert mem["v"].tolist() == [[1] * width, [9] * width]
    mem.reset(SECOND)
    assert mem.get("v", 0).tolist() == [[1] * width, [0] * width]


def test_what_is_stored_is_a_copy():
    mem, value = Memory(2), torch.zeros(2)
    mem["x"] = value
    mem["x"] += 1
    assert value.tolist() == [0, 0]


@pytest.mark.parametrize("name", ["a/b", ("foot", 1), 3])
def test_a_snapshot_keeps_values_and_pending_resets_under_any_key(name):
    mem, other = Memory(2), Memory(2)
    mem[name] = mem.get(name, 5) + 1
    mem.reset(SECOND)
    snapshot = mem.snapshot()
    mem[name] += 10
    other.restore(snapshot)
    assert name in other and other[name].tolist() == [6, 5]


def test_misuse_is_explained():
    mem = Memory(2)
    with pytest.raises(KeyError, match=r"mem\.get"):
        mem["x"]
    with pytest.raises(ValueError, match="one row per environment"):
        mem["x"] = torch.zeros(3)
    with pytest.raises(TypeError, match="a number or a tensor, not a NoneType"):
        mem.get("x", None)
    with pytest.raises(AttributeError, match="best"):
        mem.best = torch.zeros(2)
