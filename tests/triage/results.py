"""Criteria and reports, written by hand."""

from p2p.judges.code_judge import CodeReport, Measured
from p2p.judges.criteria import Criteria, Criterion
from p2p.triage_agent.evaluation import by_criteria


def criteria_of(*tests, seconds=3):
    found = [Criterion(name=f"c{index}", sentence="So.", **test) for index, test in enumerate(tests)]
    return Criteria(reading="", seconds=seconds, criteria=found)


def report_of(criteria, *values):
    """Of one episode, with a value for each criterion."""
    measured = [
        Measured(name=c.name, unit="", values=[value], scores=[c.grade(value)])
        for c, value in zip(criteria.measured, values, strict=True)
    ]
    return CodeReport(measured=measured, scores=[0], passes=[all(each.holds for each in measured)])


RUN = criteria_of({"measure": "speed", "at_least": 1}, {"measure": "upright", "at_least": 1})
FAILING = by_criteria("e", RUN, report_of(RUN, 0.1, 1), report_of(RUN, 0, 1))
