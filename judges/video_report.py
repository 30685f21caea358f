"""What the video judge answers."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

Rating = Literal["met", "partly_met", "not_met", "cannot_tell"]


class Sighting(BaseModel):
    """One criterion, as it looks."""

    model_config = ConfigDict(frozen=True)

    name: str = Field(description="The criterion's name.")
    seen: str = Field(max_length=1000, description="What you saw that bears on it.")
    times: list[float] = Field(max_length=24, description="The time stamps, in seconds, that show it.")
    rating: Rating


class VideoReport(BaseModel):
    model_config = ConfigDict(frozen=True)

    description: str = Field(max_length=3000, description="What the robot does, in order, with times.")
    sightings: list[Sighting] = Field(description="One for each criterion.")
    veto: str | None = Field(
        None,
        max_length=1000,
        description="Null, unless the person who asked would plainly reject this. Then why, with times.",
    )

    def sighting(self, name: str) -> Sighting | None:
        return next((sighting for sighting in self.sightings if sighting.name == name), None)
