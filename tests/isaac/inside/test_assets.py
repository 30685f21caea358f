"""In Isaac Lab's interpreter: fetching assets, from a server of the test's own."""

import pytest
from pxr import Usd

from p2p.envs.isaac.assets import AssetCache, AssetError, AssetMissing
from tests.isaac.server import serving


def layer(*references, texture=""):
    listed = ", ".join(f"@{reference}@" for reference in references)
    header = f"(prepend references = [{listed}])" if listed else ""
    return f'#usda 1.0\n(defaultPrim = "a")\ndef "a" {header} {{\nasset skin = @{texture}@\n}}\n'


@pytest.fixture
def site(tmp_path):
    (root := tmp_path / "site" / "robots").mkdir(parents=True)
    with serving(root.parent) as url:
        yield root, url


def test_a_fetched_asset_is_whole_wherever_its_folder_goes(site, tmp_path):
    root, url = site
    (root / "the arm.usda").write_text(layer("../hand.usda", f"{url}/robots/base.usda", texture="none.png"))
    (root.parent / "hand.usda").write_text('#usda 1.0\n(defaultPrim = "h")\ndef "h" {\ndef "finger" {}\n}\n')
    (root / "base.usda").write_text('#usda 1.0\n(defaultPrim = "b")\ndef "b" {\ndef "bolt" {}\n}\n')
    AssetCache(tmp_path / "here", fetching=True).fetch(f"{url}/robots/the arm.usda")
    (tmp_path / "here").rename(tmp_path / "there")
    root.parent.rename(tmp_path / "gone")
    mirror = AssetCache(tmp_path / "there", fetching=False)
    stage = Usd.Stage.Open(str(mirror.fetch(f"{url}/robots/the arm.usda")))
    assert {prim.GetName() for prim in stage.Traverse()} == {"a", "finger", "bolt"}
    with pytest.raises(AssetMissing, match="was not among the assets"):
        mirror.fetch(f"{url}/robots/other.usda")


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("needs_more.usda", r"leg.usda could not be fetched \(HTTP Error 404"),
        ("error-500.usda", "HTTP Error 500"),
        ("cut-short.usda", "retrieval incomplete"),
        ("login.usda", "is not a USD file"),
        ("nosy.usda", "file: is not a kind of address"),
    ],
)
def test_a_failed_download_names_the_file_and_the_cause(site, tmp_path, name, words):
    root, url = site
    (root / "needs_more.usda").write_text(layer("leg.usda"))
    (root / "login.usda").write_text("<html>Sign in to this network</html>")
    (root / "nosy.usda").write_text(layer(texture=f"file://{root}/login.usda"))
    mirror = AssetCache(tmp_path / "mirror", fetching=True)
    for _ in range(2):
        with pytest.raises(AssetError, match=words):
            mirror.fetch(f"{url}/robots/{name}")
