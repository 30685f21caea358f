"""Rewords for a page the messages that were written for a terminal, and finds the field that each is about.

It works on text, since a message may come from a session's log or from another process.
"""

import re

# A field's name, which is also its flag's, and its label in the forms.
LABELS = {
    "at_least": "At least",
    "at_most": "At most",
    "args": "Arguments",
    "case_cost": "Model cost",
    "category": "Only these categories",
    "cluster": "Dask cluster",
    "cores": "Cores",
    "deployable": "Deployable",
    "difficulty": "Only these difficulties",
    "end": "Until",
    "env": "Robot",
    "gate": "Gate",
    "image": "Image",
    "isaac_python": "Isaac Lab's Python",
    "iterations": "Iterations",
    "match": "Only with this text",
    "max_cost": "Cost cap",
    "minutes": "Minutes",
    "model": "Model",
    "motion": "Clip",
    "motion_fps": "Frames a second",
    "motion_window": "Seconds to imitate",
    "name": "Name",
    "nodes": "Nodes",
    "parallel": "Cases at once",
    "python": "Python",
    "scale": "A miss that scores 0",
    "seconds": "Episode length",
    "seeds": "Seeds",
    "sentence": "Claim",
    "sim": "Simulator",
    "stages": "Stages",
    "start": "From",
    "steps": "Steps",
    "terrain": "Terrain",
    "video": "Video",
    "vision_model": "Video judge",
}
FLAG = re.compile(r"(?<![\w/=-])`?--([a-z][a-z-]*[a-z])\b`?")
# In order. A command that no page stands in for, such as `p2p doctor`, is left as it is.
PHRASES = {
    r'\n(The nearest sentence .*")': r" \1.",
    r"(?s)\n`p2p skills .*": " For any other wording, use a model.",
    r"`p2p resume[^`]*` goes on": "resuming goes on",
    r"`p2p resume[^`]*` makes": "resuming makes",
    r"then `p2p resume`": "then resume",
    r"`p2p cancel \w+` ends it": "Pause it first",
    r"`p2p sweeps stop \w+` stops it": "Stop it first",
    r": `p2p restore ID`": "",
    r" `p2p (sweeps )?list[^`]*` shows them\.": "",
    r"`p2p triage \w+` gathers some": "Its Triage tab gathers some",
    r"Change it with `p2p edit`": "Change it with “Edit this reward”, in an iteration's menu",
    r"Run `p2p nodes check ([^`]+)`": r"Check \1 on the Nodes page",
    r"Run `p2p nodes remove [^`]+`": "Remove it",
    r"Add one with `p2p nodes add HOST`": "Choose other nodes, or add it on the Nodes page",
    r"names from `p2p nodes list`, or `local` for this machine": "one or more",
    r"Open the criteria again, and make your change there": "Discard your changes to see that version",
    r"[Pp]ass --unconfined to (run|use) it (all the same|anyway)": "Only the command line can override that",
    r"(use|pass) --model builtin": "use the model builtin",
    r"pass --(vision-)?model provider:name": r"give --\1model as provider:name",
    r"with --model openai:NAME": "as openai:NAME",
    r"Give --stages N, or --stages difficulty": "Set --stages to a number, or to “difficulty”",
    r"Train with --set \S+, or with ": "Train with ",
    r", or lower n_envs with --set": "",
    r"--format onnx": "The ONNX download",
    r"--sim warp": "That simulator",
    r"--sim mujoco": "MuJoCo on the CPU",
    r"--max-cost ([\d.e-]*\d)": r"the cost cap of $\1",
    r" or --env-kwargs": "",
    r"pass one with --motion FILE": "choose one under “Give it a motion clip to imitate”",
    r"--motion FILE": "--motion",
    r"([Gg]ive) --env (that|the) ": r"\1 as the robot \2 ",
    r"\bat_least\b": "“At least”",
    r"\bat_most\b": "“At most”",
    r"raise `seconds`": "raise “Episode length”",
}
# pydantic's words, after the place of the value.
VALIDATOR = re.compile(r"^(?:Bad value for |request: )?([a-z_]+(?:\.[\w\[\]',. =-]+?)*): (.+)$", re.MULTILINE)
RULES = {
    r"Input should be greater than or equal to (\S+)": r"must be at least \1",
    r"Input should be less than or equal to (\S+)": r"must be at most \1",
    r"Input should be greater than (\S+)": r"must be more than \1",
    r"Input should be less than (\S+)": r"must be less than \1",
    r"Input should be a valid integer.*": "must be a whole number",
    r"Input should be a (valid|finite) number.*": "must be a number",
    r"Input should be a valid dictionary.*": "must be a JSON object",
    r"Input should be ('.*)": r"must be \1",
    r"(Input should be|Unable to parse input) .*": "has a value of the wrong kind",
    r"Field required|String should have at least 1 .*": "must be filled in",
    r"String should have at most (\d+) .*": r"can have at most \1 characters",
    r"String should match .*": "has a character that is not allowed",
    r"\w+ should have at (least|most) (\d+) .*": r"must have at \1 \2",
    r"Extra inputs .*": "has a key that is not known",
}
# The fields of a message that names no flag.
SUBJECTS = {
    r"^criteria\.(\d+): criterion .* at_least": r"criteria.\1.at_least",
    r"criterion '(\w+)' has no window": r"criteria.\1.start",
    r"criterion '(\w+)' names the unknown stage": r"criteria.\1.stage",
    r"two criteria are named '(\w+)'": r"criteria.\1.name",
    r"raise `seconds`": "seconds",
    r"^(stages\.\d+|body): .*stages? ": "stages",
    r"`p2p skills |intent is empty|^A correction has": "intent",
    r"not an SSH host": "host",
    r"^The name \S+ is taken": "name",
    r"No node is named|No host can be used": "nodes",
    r"\.csv, line \d|^The suite |CSV file": "csv",
    r"^The image ": "image",
    r"^The video ": "video",
    r"^The clip ": "motion",
    r"^Unknown environment|^The robot ": "env",
    r"[Uu]nknown (model|provider)|names no model|needs an API key": "model vision_model",
}


def for_pages(message: str) -> str:
    message = VALIDATOR.sub(_rule, message)
    for pattern, words in PHRASES.items():
        message = re.sub(pattern, words, message)
    message = FLAG.sub(
        lambda flag: f"“{LABELS[name]}”" if (name := _name(flag)) in LABELS else flag[0], message
    )
    return re.sub(r"(?<=\. )resuming", "Resuming", message)


def fields_of(message: str) -> list[str]:
    """The names of the fields that it may be about, the likeliest first."""
    subjects = [
        name
        for pattern, names in SUBJECTS.items()
        if (found := re.search(pattern, message))
        for name in found.expand(names).split()
    ]
    places = [found[1] for found in VALIDATOR.finditer(message) if _rule(found) != found[0]]
    flags = [name for flag in FLAG.finditer(message) if (name := _name(flag)) in LABELS]
    return list(dict.fromkeys([*subjects, *places, *flags]))


def _name(flag: re.Match[str]) -> str:
    return flag[1].replace("-", "_")


def _rule(line: re.Match[str]) -> str:
    parts, cause = line[1].split("."), line[2]
    name = parts[2] if parts[0] == "criteria" and parts[2:] else parts[0]
    for pattern, rule in RULES.items():
        if found := re.fullmatch(pattern, cause):
            return f"“{LABELS.get(name, name.replace('_', ' ').capitalize())}” {found.expand(rule)}."
    # A check of our own, on a whole request or a whole row.
    return f"{cause[0].upper()}{cause[1:]}." if parts[0] in ("body", "criteria", "stages") else line[0]
