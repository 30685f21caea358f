"""Sentences about objects, and the scene's parts that they name."""

import pytest

from p2p.reward_templates.goal import Refusal
from p2p.reward_templates.reader import correct, read
from tests.mjcf.scenes import ARM, HAND, copy_of, described
from tests.reward_templates.test_composer import robot


@pytest.fixture(scope="module")
def crowded(tmp_path_factory):
    bodies = "".join(
        f'<body name="{name}" pos="0.5 {y} 0.02"><freejoint/><geom type="box" size="0.02 0.02 0.02"/></body>'
        for name, y in (("RedBlock", 0.2), ("blue_block", -0.2), ("banana", 0.3))
    )
    changes = (
        ("</worldbody>", bodies + "</worldbody>"),
        ('<keyframe><key name="home"', '<keyframe><key name=""'),
    )
    folder = tmp_path_factory.mktemp("crowded")
    return copy_of(
        folder, "", *changes, ('qpos="0 0 0 0 0 0 0.04 0.04 0.38 0 0.02 1 0 0 0 0 0"', "")
    ).describe()


@pytest.mark.parametrize(
    ("intent", "reading"),
    [
        ("Pick the box up.", "pick up cube by 0.06 m or more and hold it (4.5 s)"),
        ("grab the block and lift it off the table without dropping it", "pick up cube by 0.06 m or more"),
        ("lift the cube 15 cm and hold it for 3 seconds", "by 0.15 m or more and hold it for 3 s"),
        ("pick up the cube and put it on the goal", "put cube down on target and let go of it (7 s)"),
        ("move the cube to the target", "put cube down on target"),
        ("push the cube to the target", "push cube onto target"),
        ("take the cube to the target", "carry cube to target and hold it above it"),
        ("put the cube on the drawer", "put cube down on drawer"),
        ("pick up the cube, then put it down", "; then put cube down and let go"),
        ("pull the drawer open 10 cm", "open drawer by 0.1 m"),
        ("open the door, then close it", "; then shut door"),
        ("open the drawer all the way", "open drawer by 0.22 m"),
        ("put the cube to within 15 mm of the target and let go", "to within 0.015 m"),
        ("touch the cube", "bring grasp_point to cube"),
    ],
)
def test_it_reads(intent, reading):
    assert reading in read(intent, described(ARM)).text


@pytest.mark.parametrize(
    ("intent", "reading"),
    [
        ("pick up the red block", "pick up RedBlock"),
        ("pick up the banana", "pick up banana"),
        ("stack the blue block on the red block", "put blue_block down on RedBlock"),
    ],
)
def test_objects_go_by_their_own_names(crowded, intent, reading):
    assert reading in read(intent, crowded).text


def test_a_name_that_fits_several_or_none_is_refused(crowded):
    with pytest.raises(Refusal, match="could be RedBlock or blue_block"):
        read("pick up the block", crowded)
    with pytest.raises(Refusal, match='no object called "green block"'):
        read("pick up the green block", crowded)


@pytest.mark.parametrize(
    ("scene", "intent", "reason"),
    [
        (ARM, "pick up the ball", 'no object called "ball", only cube'),
        (ARM, "pick up the drawer", "no free joint"),
        (ARM, "open the cube", "no hinge or slide"),
        (ARM, "close the drawer", "starts with drawer shut"),
        (ARM, "open the drawer 2 m", "by 0.22 m at most"),
        (ARM, "put the cube down", "pick that up first"),
        (ARM, "pick up the cube and throw it", "cannot express"),
        (ARM, "pick up the cube with the left hand", "left hand"),
        (ARM, "turn the cube 90 degrees", "in its hand"),
        (ARM, "pick up the cube and the drawer", "drawer"),
        (HAND, "keep turning the cube", "without stopping"),
        (HAND, "pick up the cube", "has no arm"),
        ("Pusher", "pick up the object", "has no gripper"),
        ("Ant", "pick up the cube", "has no object"),
    ],
)
def test_it_refuses(scene, intent, reason):
    with pytest.raises(Refusal, match=reason):
        read(intent, robot(scene))


def test_a_turn_has_its_direction_and_a_lift_can_be_corrected():
    [turned, *_] = read("rotate the cube 45 degrees clockwise", described(HAND)).composition.criteria()[
        "criteria"
    ]
    assert turned["at_least"] < -45 < turned["at_most"] < -30
    goal = read("pick up the cube", described(ARM)).goal
    higher = correct(goal, described(ARM), "higher", {"raised": 0.1}).composition.recipes[0]
    assert higher.criteria["raised"].bounds.least > 0.12 and higher.grasp["to"] > 0.13
